"""A search as HTML."""
