"""Data of every kind as a `Source` of batches."""

from epsball.data.opening import open_data

__all__ = ["open_data"]
