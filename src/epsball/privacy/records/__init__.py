"""The records under test: read into one pile, compared, and described by their format."""
