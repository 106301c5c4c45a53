"""The results of a transfer and of an extraction."""
