"""What a search needs before it starts: blocks, the threat, and what the model is like."""
