"""A table of saved probabilities, standing in for a model that may not leave its server."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.data import open_data
from epsball.data.tables import is_table
from epsball.data.tables.opening import label_column
from epsball.models.text import class_text
from epsball.models.wording import some
from epsball.privacy.answers.asking import NEVER
from epsball.privacy.records.pile import as_pair

LABELS = ("label", "y", "class", "target", "y_true")
FLAGS = ("member", "is_member")
NOT_SCORES = ("id", "row", "index", "unnamed: 0", "prediction", "predicted", "y_pred")
ANSWERS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


@dataclass(frozen=True)
class Saved:
    name: str
    columns: list[str]
    logs: Tensor  # [rows, classes]
    labels: list[str] | None
    member: np.ndarray | None

    def numbered(self, labels: list[str]) -> tuple[Tensor, tuple[str, ...]]:
        """Each label's column, and the classes' names. A column such as p_cat is for the class cat."""
        distinct, count = sorted(set(labels)), self.logs.shape[1]
        owners = {
            each: [
                at
                for at, name in enumerate(self.columns)
                if re.fullmatch(rf"(.*[_ :=(]|p|prob)?{re.escape(each)}\)?", name)
            ]
            for each in distinct
        }
        owners = {
            each: [self.columns.index(each)] if each in self.columns else found
            for each, found in owners.items()
        }
        places = {each: found[0] for each, found in owners.items() if len(found) == 1}
        if len(self.columns) == 1 and len(places) == 1 and len(distinct) == 2 and self.columns != ["0"]:
            places = {each: int(each in places) for each in distinct}
        elif len(self.columns) == 1 or len(set(places.values())) < len(distinct):
            if not all(each.isdecimal() and int(each) < count for each in distinct):
                raise InputError(
                    f"Cannot tell which column of {self.name} is for which class: the labels are "
                    f"{some(distinct)}, and "
                    f"the columns are {some(self.columns)}. Name each column after its class, as in "
                    f"p_{distinct[-1]}."
                )
            places = {each: int(each) for each in distinct}
        names = {at: each for each, at in places.items()}
        return torch.tensor([places[each] for each in labels]), tuple(
            names.get(at, str(at)) for at in range(count)
        )


def is_saved(model: Any) -> bool:
    return is_table(model) or isinstance(model, np.ndarray | Tensor)


def read_saved(given: Any, label: Any) -> Saved:
    """`given` is a table or an array, or one of those with its labels."""
    table, y = as_pair(given)
    if isinstance(table, np.ndarray | Tensor):
        table = pd.DataFrame(np.asarray(table.detach().cpu() if isinstance(table, Tensor) else table))
    if not is_table(table):
        raise InputError(
            "Without MODEL, the members and non-members must be tables of saved probabilities and labels."
        )
    name = str(table) if isinstance(table, str | Path) else "saved predictions"
    records = open_data(table, card=Card(name)).records
    assert records is not None
    frame = records.frame
    plain = {str(each).strip().lower(): each for each in frame}
    if label is not None and (str(label) in map(str, frame) or not plain.keys() & LABELS) and y is None:
        own = label_column(label, list(frame))
    else:
        own = next((plain[each] for each in LABELS if each in plain), None)
    flag = next((plain[each] for each in FLAGS if each in plain), None)
    y = frame[own] if y is None and own is not None else y
    if y is not None and (len(y) != len(frame) or pd.isna(np.asarray(y)).any()):
        raise InputError(f"Some rows of {name} have no label. Give one for each.")
    columns = [each for text, each in plain.items() if each not in (own, flag) and text not in NOT_SCORES]
    labels = None if y is None else [class_text(each) for each in np.asarray(y)]
    return Saved(
        name,
        list(map(str, columns)),
        logs_of(frame[columns], name),
        labels,
        None if flag is None else flags(frame[flag], name),
    )


def flags(cells: pd.Series, name: str) -> np.ndarray:
    texts = [class_text(each).lower() for each in cells]
    if others := sorted(set(texts) - ANSWERS.keys()):
        raise InputError(
            f"The column {cells.name!r} of {name} holds {some(others)}. Write 1 for a member and 0 otherwise."
        )
    return np.array([ANSWERS[each] for each in texts])


def logs_of(frame: pd.DataFrame, name: str) -> Tensor:
    mend = "Keep one column of probabilities for each class, and name the label's column with --label."
    values = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if not values.size or (wrong := ~((values >= 0) & (values <= 1 + 1e-6))).any():
        row, column = np.argwhere(wrong)[0] if values.size else (0, None)
        what = (
            "nothing"
            if column is None
            else f"{class_text(frame.iloc[row, column])!r} in the column {frame.columns[column]!r}"
        )
        raise InputError(f"Row {row} of {name} has {what}, which is not a probability. {mend}")
    if values.shape[1] == 1:
        values = np.column_stack([(1 - values).clip(0), values])
    if (wrong := np.abs(values.sum(1) - 1) > 0.02 + 0.005 * values.shape[1]).any():
        raise InputError(
            f"The probabilities in row {wrong.argmax()} of {name} add up to "
            f"{values[wrong.argmax()].sum():.3g}. {mend}"
        )
    return torch.from_numpy(values / values.sum(1, keepdims=True)).log().clamp_min(NEVER).float()
