"""Reading whatever a model returns as logits, so that attacks meet one kind of output."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from epsball.core.errors import InputError

Kind = Literal["logits", "probabilities", "labels"]
MOST_CLASSES = 100_000
FLOOR = 1e-37  # stands in for a probability of 0


def columns(raw: Tensor, rows: int) -> Tensor:
    """`raw` as [rows, outputs]."""
    if raw.ndim < 2 and rows == 1:  # a squeezed batch of one
        raw = raw[None]
    if raw.ndim == 0 or len(raw) != rows or sum(size > 1 for size in raw.shape[1:]) > 1 or not raw.numel():
        raise InputError(
            f"For {rows} inputs the model returned the shape {tuple(raw.shape)}. A classifier should return "
            "one label, or one row of class scores, for each input."
        )
    return raw.reshape(rows, -1)


def kind_of(raw: Tensor, squashed: bool | None) -> Kind:
    """Judge from the first reply. `squashed` says whether it came from a softmax or sigmoid, if known."""
    if squashed:
        return "probabilities"
    if not raw.is_floating_point():
        return "labels" if raw.shape[1] == 1 else "logits"
    values = raw.detach().float().nan_to_num(0)
    unit = bool(((values >= 0) & (values <= 1)).all())
    if raw.shape[1] == 1:
        if squashed is None and bool((values == values.round()).all()) and float(values.max()) > 1:
            return "labels"
        return "probabilities" if unit and squashed is None else "logits"
    sums = values.sum(1)
    if squashed is False:
        return "probabilities" if unit and bool(((sums - 1).abs() < 0.02).all()) else "logits"
    return "probabilities" if unit and bool((sums < 1.25).all()) else "logits"  # rounded, or the top few


@dataclass
class Reader:
    kind: Kind
    classes: int  # for labels, it grows as higher ones turn up
    labels_only: bool = False  # hide the scores, as from an outsider who sees none

    def logits(self, raw: Tensor, kind: Kind | None = None) -> Tensor:
        """[rows, classes] in float32, with the same top class as `raw`. NaN marks an unusable reply."""
        kind = kind or self.kind
        if kind == "labels":
            return self._one_hot(raw[:, 0])
        if kind == "logits":
            scores = raw.float().clamp_min(-1e30)
            scores = torch.cat([torch.zeros_like(scores), scores], 1) if raw.shape[1] == 1 else scores
        else:
            raw = raw if raw.dtype == torch.float64 else raw.float()
            raw = torch.cat([1 - raw, raw], 1) if raw.shape[1] == 1 else raw
            scores = (raw.clamp_min(FLOOR).log() + raw.clamp_max(0)).float()
        return self._one_hot(predicted(scores)) if self.labels_only else scores

    def widen(self, counts: list[int]) -> None:
        self.classes = max(self.classes, *counts)
        if self.classes > MOST_CLASSES:
            raise InputError(f"There is a class number {self.classes - 1}. Number the classes from 0.")

    def _one_hot(self, labels: Tensor) -> Tensor:
        labels = labels.float().nan_to_num(-1, -1, -1).long()
        self.widen([int(labels.max()) + 1])
        scores = (labels[:, None] == torch.arange(self.classes, device=labels.device)).float()
        return scores.masked_fill_(labels[:, None] < 0, torch.nan)


def predicted(logits: Tensor) -> Tensor:
    """The top class; -1 where the output holds a NaN or an infinity."""
    top, classes = logits.max(-1)
    return classes.masked_fill_(~top.isfinite(), -1)
