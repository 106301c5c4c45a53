"""Saving a membership result, and loading it. It is JSON and plain arrays, so nothing in it is ever run."""

from pathlib import Path
from typing import Any

import numpy as np

from epsball.core.result import Finding, Provenance
from epsball.privacy.evidence.checks import Blind, Likeness
from epsball.privacy.evidence.contents import Stored
from epsball.privacy.evidence.exposure import ClassFigures, Question, Spent
from epsball.report.membership.findings import findings
from epsball.report.membership.result import Membership
from epsball.report.parts.folder import DETAILS, SAMPLES, SUMMARY
from epsball.report.parts.sheets import columns_csv
from epsball.report.parts.store import card_of, rebuilt, write_report


def write(result: Membership, stage: Path) -> None:
    from epsball.report.membership.page import render

    arrays: dict[str, Any] = {"rows": result.rows, "shared": result.shared, **result.all_scores}
    np.savez_compressed(stage / DETAILS, **arrays)
    (stage / SAMPLES).write_bytes(samples_csv(result))
    write_report(stage, render(result), result.summary())


def samples_csv(result: Membership) -> bytes:
    found, count = result.found(), len(result.scores)
    columns = {
        "row": result.rows.tolist(),
        "member": (np.arange(count) < result.setup.members).astype(int).tolist(),
        "score": result.scores.tolist(),
        "flagged": [""] * count if found is None else (result.scores > found.threshold).astype(int).tolist(),
        "in_both_sets": result.shared.astype(int).tolist(),
        **{name: [f"{each:.7g}" for each in scores] for name, scores in result.all_scores.items()},
    }
    return columns_csv(columns)


def assemble(folder: Path, summary: dict[str, Any]) -> Membership:
    with np.load(folder / DETAILS) as archive:
        arrays = dict(archive)
    if any(len(each) != summary["inputs"] for each in arrays.values()):
        raise ValueError(f"{DETAILS} and {SUMMARY} hold different numbers of records")
    attacks = summary["attacks"]
    checks = {"stored": Stored, "blind": Blind, "likeness": Likeness}
    result = Membership(
        summary["attack"],
        {name: arrays[name] for name in attacks},
        {name: each["on_stand_ins"] for name, each in attacks.items() if each["on_stand_ins"] is not None},
        arrays["rows"],
        arrays["shared"],
        summary["accuracy"],
        [rebuilt(ClassFigures, each) for each in summary["per_class"]],
        rebuilt(Question, summary["setup"]),
        card_of(summary["model"]),
        rebuilt(Spent, summary["cost"]),
        rebuilt(Provenance, summary["provenance"]),
        **{name: summary[name] and rebuilt(kind, summary[name]) for name, kind in checks.items()},
        fail_over=summary["gate"] and summary["gate"]["fail_over"],
        contents={int(row): each for row, each in summary["contents"].items()},
    )
    derived = {each.code for each in findings(result)}
    result.findings = [rebuilt(Finding, each) for each in summary["findings"] if each["code"] not in derived]
    return result
