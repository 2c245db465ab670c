"""Built-in worlds, each with its published study. A module's name has _ where a scenario's has -."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["confounded_physicians"])
