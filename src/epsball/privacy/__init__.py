"""Membership inference: which records a model's answers give away."""
