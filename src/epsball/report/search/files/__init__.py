"""The folder of a saved search: writing it, reading it back and checking it."""
