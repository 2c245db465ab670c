"""Read users' tables, whatever their format."""
