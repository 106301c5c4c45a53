"""The result of a membership test: its words, its gate, its page and its files."""
