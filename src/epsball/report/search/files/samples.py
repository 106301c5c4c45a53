"""samples.csv: a row for each input."""

import numpy as np

from epsball.core.result import Outcome
from epsball.report.parts.folder import PICTURES
from epsball.report.parts.pictures import picture_names
from epsball.report.parts.sheets import as_text, columns_csv


def samples_csv(outcome: Outcome) -> bytes:
    each, pictures = outcome.samples, picture_names(outcome)

    def classes(name: str) -> dict[str, list]:
        numbers = getattr(each, name).tolist()
        names = {f"{name}_name": [as_text(outcome.class_name(n)) for n in numbers]}
        return {name: numbers, **(names if outcome.card.classes else {})}

    def decimals(values: np.ndarray) -> list[str]:
        return ["" if np.isnan(value) else str(value) for value in values]

    columns = {
        "index": list(range(outcome.inputs)),
        "row": each.row.tolist(),
        **({"file": [as_text(name) for name in outcome.files]} if outcome.files else {}),
        **classes("label"),
        **(classes("target") if outcome.setup.targeted else {}),
        **classes("clean_prediction"),
        **classes("prediction"),
        "fooled": each.fooled.astype(int).tolist(),
        "distance": decimals(each.distance),
        "queries": each.queries.tolist(),
        "found_at": ["" if spent < 0 else spent for spent in each.found_at.tolist()],
        "clean_probability": decimals(each.clean_top_probability[:, 0]),
        "probability": decimals(each.top_probability[:, 0]),
        "example": [f"{PICTURES}/{pictures[at]}" if at in pictures else "" for at in range(outcome.inputs)],
    }
    return columns_csv(columns)
