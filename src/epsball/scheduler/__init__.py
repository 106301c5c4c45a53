"""The audit: which input gets the next passes, and with which move."""
