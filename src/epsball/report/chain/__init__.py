"""The result of the chain: its stages in words, its page and its files."""
