"""An agent that advises on real patients, one at a time."""
