"""Which column is the label, which ones the model reads, and what the labels mean."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card, Model
from epsball.core.result import Finding
from epsball.data.labels import class_numbers
from epsball.data.names import check_distinct, class_number
from epsball.data.tables.constraints import Constraints, matching
from epsball.models.text import class_text
from epsball.models.wording import some

MOST_UNSEEN = 0.1  # of the rows; with more, the labels are spelt otherwise than in training


def label_column(label: Any, names: list[Any]) -> Any:
    """By name or, failing that, by position."""
    text = str(label)
    place = {"first": "0", "last": "-1"}.get(text, text)
    if (
        text not in map(str, names)
        and re.fullmatch(r"-?\d+", place)
        and -len(names) <= int(place) < len(names)
    ):
        return names[int(place)]
    return matching(text, names, "--label")[0]


def model_columns(
    frame: pd.DataFrame,
    header: bool,
    label: Any,
    rules: Constraints,
    model: Model | None,
    findings: list[Finding],
) -> list[Any]:
    """Those that the model was fitted on, in its order; otherwise all but the label and those ignored."""
    others = [name for name in frame if name != label]
    wanted = [name for name in others if name not in rules.lists["ignore"] and name != "Unnamed: 0"]
    fitted = getattr(model, "names", None)
    if fitted is None or (not header and len(fitted) == len(wanted)):
        if not wanted:
            raise InputError("The table has no column for the model to read. Check its separator.")
        return wanted
    # LightGBM writes a space in a name as an underscore.
    spelt = {
        form: name for name in others for form in (str(name).strip().replace(" ", "_"), str(name).strip())
    }
    if absent := [name for name in fitted if name.strip() not in spelt]:
        raise InputError(
            f"The model needs the columns {some(absent)}, and the table's are {some(others, 8)}. "
            "Name them as in training, in a header line."
        )
    names = [spelt[name.strip()] for name in fitted]
    read = set(names)
    if unused := [name for name in wanted if name not in read]:
        hint = "" if label is not None else " If one is the label, name it with --label."
        findings.append(Finding("unused-columns", f"The model does not read {some(unused)}.{hint}"))
    return names


def table_labels(
    y: Any, size: int, card: Card, model: Model | None, findings: list[Finding]
) -> tuple[Tensor | None, tuple[str, ...] | None]:
    """Class numbers, and the classes' names where the labels add to what the model knows."""
    values = None if y is None or isinstance(y, Tensor) else np.asarray(y)
    if values is None or values.ndim != 1:
        return class_numbers(y, size, card), None
    texts, classes = [class_text(each) for each in values], None
    fitted = getattr(model, "labels", None)
    if fitted and list(card.classes or fitted) == fitted:
        counts, named = Counter(texts), replace(card, classes=tuple(fitted))
        unseen = sorted(each for each in counts if class_number(each, named) is None)
        if 0 < sum(counts[each] for each in unseen) <= MOST_UNSEEN * size:
            classes = (*fitted, *unseen)
            text = (
                f"The model was not trained on {some(classes[len(fitted) :])}, so those rows count as wrong."
            )
            findings.append(Finding("unseen-classes", text, warning=True))
    elif not card.classes and values.dtype.kind in "USO" and not all(each.isdecimal() for each in texts):
        # An accent may be stored with its letter or apart from it.
        classes = tuple({unicodedata.normalize("NFC", each): each for each in sorted(set(texts))}.values())
        check_distinct(classes)
        order = some(f"{name} = {place}" for place, name in enumerate(classes))
        text = f"The model has no class names, so the labels were numbered in sorted order: {order}."
        findings.append(Finding("label-order", f"{text} Use --classes if its order differs."))
    if classes is None:
        return class_numbers(y, size, card), None
    return class_numbers(texts, size, replace(card, classes=classes)), classes
