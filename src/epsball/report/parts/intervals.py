"""How far a figure could move on another sample of the same data, at 95% confidence."""

import math

import numpy as np

Z = 1.959964


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's interval, which keeps its width at 0% and 100%, where audits often end."""
    if total == 0:
        return 0.0, 1.0
    centre = (count + Z * Z / 2) / (total + Z * Z)
    half = Z * math.sqrt(count * (total - count) / total + Z * Z / 4) / (total + Z * Z)
    return 0.0 if count == 0 else centre - half, 1.0 if count == total else centre + half


def median_interval(distances: np.ndarray) -> tuple[float, float]:
    """Two order statistics that hold the median of any distribution. Under six values bound nothing."""
    total = len(distances)
    log_factorial = np.concatenate([[0.0], np.log(np.arange(1, total + 1)).cumsum()])
    binomial = np.exp(log_factorial[-1] - log_factorial - log_factorial[::-1] - total * math.log(2))
    rank = int((binomial.cumsum() <= 0.025).sum())
    if rank == 0:
        return 0.0, math.inf
    ordered = np.sort(distances)
    return float(ordered[rank - 1]), float(ordered[-rank])
