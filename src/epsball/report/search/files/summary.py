"""The contents of results.json."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from epsball.core.result import Outcome
from epsball.report.parts.intervals import median_interval, share_interval
from epsball.report.parts.store import plain, stamped
from epsball.report.search import tallies
from epsball.report.search.columns import column_uses
from epsball.report.search.gates import Gate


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


def summarise(outcome: Outcome, verdict: str, gates: Sequence[Gate]) -> dict[str, Any]:
    return stamped(
        {
            "complete": outcome.complete,
            "planned": outcome.planned,
            "verdict": verdict,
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
