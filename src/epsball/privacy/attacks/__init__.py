"""Scores that tell members from non-members."""
