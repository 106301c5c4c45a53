"""Steps on images that stand in front of a model."""
