"""The figures of a membership test, and the checks on them."""
