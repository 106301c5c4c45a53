"""What a model says of records, in the one form that all attacks read."""
