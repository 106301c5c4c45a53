"""The contents of results.json."""

import math
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

import numpy as np
import torch

from epsball.core.result import Outcome
from epsball.report import tallies, words
from epsball.report.gates import Gate
from epsball.report.intervals import median_interval, share_interval
from epsball.report.records import column_uses

FORMAT = 1  # raised when a field changes its meaning or goes, not when one is added


def plain(value: Any) -> Any:
    """`value` in the types of strict JSON, which has no infinity or NaN: both become null."""
    if is_dataclass(value) and not isinstance(value, type):
        return plain(asdict(value))
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def figures(outcome: Outcome) -> dict[str, Any]:
    """The numbers that people quote."""
    right, unbroken = int(outcome.right.sum()), int(outcome.unbroken.sum())
    attacked, broken = int(outcome.attacked.sum()), int(tallies.broken(outcome).sum())
    smallest = tallies.seeks_smallest(outcome)
    found = tallies.distances(outcome)[outcome.attacked]
    return plain(
        {
            "inputs": outcome.inputs,
            "attacked": attacked,
            "broken": broken,
            "clean_accuracy": outcome.clean_accuracy,
            "clean_accuracy_interval": share_interval(right, outcome.inputs),
            "classification_error": (outcome.inputs - right) / outcome.inputs,
            "robust_accuracy": outcome.robust_accuracy,
            "robust_accuracy_interval": share_interval(unbroken, outcome.inputs),
            "success_rate": outcome.success_rate,
            "success_rate_interval": share_interval(broken, attacked),
            "median_distance": outcome.median_distance if smallest else None,
            "median_distance_interval": median_interval(found) if smallest else None,
            "queries": outcome.samples.queries.sum(),
        }
    )


def summarise(outcome: Outcome, gates: Sequence[Gate]) -> dict[str, Any]:
    return plain(
        {
            "format": FORMAT,
            "tool": "epsball",
            "complete": outcome.complete,
            "planned": outcome.planned,
            "verdict": words.headline(outcome),
            **figures(outcome),
            "gates": [{**asdict(gate), "passed": gate.passed(outcome)} for gate in gates],
            "setup": outcome.setup,
            "findings": outcome.findings,
            "stages": tallies.stages(outcome),
            "success_by_queries": tallies.success_by_queries(outcome),
            "accuracy_by_radius": [
                {"radius": radius, "accuracy": accuracy}
                for radius, accuracy in tallies.accuracy_by_radius(outcome)
            ],
            "per_class": tallies.per_class(outcome),
            "changes": tallies.changes(outcome),
            "columns_used": [each for each in column_uses(outcome) if each.examples],
            "table": outcome.records and outcome.records.table,
            "moves": outcome.moves,
            "cost": outcome.cost,
            "model": outcome.card,
            "provenance": outcome.provenance,
            "tensor_type": str(outcome.tensor[1]).removeprefix("torch.") if outcome.tensor else None,
        }
    )
