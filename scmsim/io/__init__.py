"""Files in and out: tables, networks and pictures of graphs."""
