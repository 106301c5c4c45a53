"""An estimator as a model. Its scores guide the search, and its own `predict` gives the verdict."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.table import Column, frame_of
from epsball.models.estimators import structure
from epsball.models.estimators.structure import kind
from epsball.models.frames import TableReader
from epsball.models.text import class_text
from epsball.models.wording import cause, need, some

LEAST = 1e-30  # stands in for a probability of 0
LEAD = 0.01  # in logits, at most, for a class that `predict` chose against the scores


class FittedCard(Card):
    """Marks classes that are the labels' own values: the label 1 is the class named 1, not the second."""


class Estimator(TableReader):
    device = torch.device("cpu")

    def __init__(
        self, estimator: Any, card: Card, threshold: float | None, file_hash: str | None = None
    ) -> None:
        self.estimator, self.threshold, self.file_hash = estimator, threshold, file_hash
        try:
            self.first, *_ = steps = structure.stages(estimator)
            self.shape, self.names = structure.shape_of(estimator), structure.column_names(estimator)
            self.width = structure.column_count(estimator)
            columns: list[Any] = self.names or list(range(self.width or 0))
            self.categories = dict(structure.known_categories(estimator, columns))
        except (AttributeError, ValueError) as error:
            raise InputError(f"{card.name} is not fitted ({cause(error)}). Fit it first.") from error
        self.last, self.native = steps[-1], kind(estimator) == "Booster"
        self.labels = [class_text(each) for each in getattr(estimator, "classes_", ())]
        self.card = self._named(card)
        self._check(card.name)
        self.scorer = self._scorer()
        self.access = "scores" if self.scorer or not self.labels else "labels"
        if threshold is not None and not (0 < threshold < 1 and len(self.labels) in (0, 2)):
            raise InputError("--threshold is a probability between 0 and 1, for a model with two classes.")
        if threshold is not None and not (self.native or hasattr(estimator, "predict_proba")):
            raise InputError(f"{card.name} gives no probabilities to compare with --threshold. Leave it out.")

    def _named(self, card: Card) -> Card:
        if card.classes and self.labels and sorted(card.classes) == sorted(self.labels):
            card = replace(card, classes=None)  # the estimator knows their order best
        if card.classes and self.labels and len(card.classes) != len(self.labels):
            raise InputError(
                f"--classes gives {len(card.classes)} names for {len(self.labels)} classes. Name each."
            )
        if card.classes or self.labels == [str(number) for number in range(len(self.labels))]:
            return card
        return replace(FittedCard(**vars(card)), classes=tuple(self.labels))

    def _check(self, name: str) -> None:
        library, booster = structure.booster_of(self.estimator)
        if self.native:
            goal = (
                json.loads(booster.save_config())["learner"]["objective"]["name"]
                if library == "xgboost"
                else booster.dump_model(1).get("objective", "custom")
            )
            if not goal.startswith(("binary", "multi", "cross_entropy", "reg:logistic")):
                raise InputError(f"{name} has the objective {goal}, so it is not a classifier.")
            self.raw = goal == "binary:logitraw"
            self.hard = goal in ("multi:softmax", "binary:hinge")
        elif kind(self.last) and not self.labels:
            raise InputError(f"{name} has no classes: it is not fitted, or not a classifier.")

    def _scorer(self) -> str | None:
        """The method whose scores agree best with the verdict."""
        logistic = kind(self.last).startswith("LogisticRegression")
        direct = self.shape == "linear" or kind(self.last) in ("SVC", "NuSVC")
        pairwise = getattr(self.last, "decision_function_shape", None) == "ovo" and len(self.labels) > 2
        order = ["predict_proba", *([] if pairwise else ["decision_function"])]
        if direct and (self.threshold is None or logistic):
            order.reverse()
        elif self.shape == "linear":
            self.shape = "other"
        return next((name for name in order if self.labels and hasattr(self.estimator, name)), None)

    def digest(self) -> str | None:
        return self.file_hash

    def feeds(self) -> Iterator[None]:
        if self.table is not None and self.width not in (None, len(self.table.columns)):
            raise InputError(
                f"The model takes {self.width} columns, and the table has {len(self.table.columns)}: "
                f"{some(each.name for each in self.table.columns)}. Name the label with --label, and list "
                "any others that the model does not take under `ignore` in --constraints."
            )
        yield

    def __call__(self, x: Tensor) -> Tensor:
        reply = self._reply(self.rows(x.detach().flatten(1).numpy()))
        unseen = len(self.card.classes or ()) - len(self.labels)  # in the labels, but not in training
        return F.pad(reply, (0, unseen), value=-1e4) if self.scorer and unseen > 0 else reply

    def _reply(self, rows: Any) -> Tensor:
        if self.native:
            return torch.from_numpy(self._from_booster(rows))
        if self.scorer is None:
            reply = np.asarray(self.estimator.predict(rows))
            named = self.labels or reply.dtype.kind in "USO"
            return torch.from_numpy(self._numbers(reply) if named else reply.copy())
        scores = np.asarray(getattr(self.estimator, self.scorer)(rows), float)
        if self.scorer == "predict_proba":
            return torch.from_numpy(self._from_probabilities(scores, rows))
        logits = np.stack([np.zeros_like(scores), scores], 1) if scores.ndim == 1 else scores
        if self.threshold is None:
            return torch.from_numpy(led_by(logits, self._predicted(logits, rows)))
        return torch.from_numpy(self._thresholded(logits, self.estimator.predict_proba(rows)[:, 1]))

    def _from_probabilities(self, shares: np.ndarray, rows: Any) -> np.ndarray:
        logits = np.log(shares.clip(LEAST))
        if self.threshold is not None:
            return self._thresholded(logits, shares[:, 1])
        return led_by(logits, shares.argmax(1) if self.native else self._predicted(shares, rows))

    def _predicted(self, scores: np.ndarray, rows: Any) -> np.ndarray:
        """Linear models and trees predict their top score, so only a near tie is worth the second call."""
        if self.shape == "other":
            return self._numbers(self.estimator.predict(rows))
        chosen, ranked = scores.argmax(1), np.sort(scores, 1)
        if len(asked := np.flatnonzero(ranked[:, -1] - ranked[:, -2] < 1e-5)):
            some_rows = rows.iloc[asked] if hasattr(rows, "iloc") else rows[asked]
            chosen[asked] = self._numbers(self.estimator.predict(some_rows))
        return chosen

    def _thresholded(self, logits: np.ndarray, second: np.ndarray) -> np.ndarray:
        assert self.threshold is not None
        if logits.shape[1] != 2:
            raise InputError(f"--threshold needs two classes, and the model has {logits.shape[1]}.")
        logits[:, 1] -= math.log(self.threshold / (1 - self.threshold))
        return led_by(logits, (second >= self.threshold).astype(int))

    def _from_booster(self, rows: Any) -> np.ndarray:
        booster = self.estimator
        if structure.booster_of(booster)[0] == "xgboost":
            # As XGBClassifier does, stop where early stopping did.
            rounds = (0, int(booster.attr("best_iteration") or -1) + 1)
            matrix = need("xgboost", "tables").DMatrix(rows, enable_categorical=True)
            scores = booster.predict(matrix, output_margin=self.raw or self.hard, iteration_range=rounds)
        else:
            scores = booster.predict(rows)
        scores = np.asarray(scores, float)
        if self.raw or self.hard:
            margins = torch.from_numpy(scores)
            scores = (margins.sigmoid() if scores.ndim == 1 else margins.softmax(1)).numpy()
        return self._from_probabilities(
            np.stack([1 - scores, scores], 1) if scores.ndim == 1 else scores, rows
        )

    def _numbers(self, predictions: Any) -> np.ndarray:
        distinct, places = np.unique(np.asarray(predictions).reshape(-1), return_inverse=True)
        known = self.labels or list(self.card.classes or ())
        if unknown := [each for each in map(class_text, distinct) if each not in known]:
            raise InputError(f"The model predicted {some(unknown)}. Name all its classes with --classes.")
        return np.array([known.index(class_text(each)) for each in distinct])[places]

    def rows(self, cells: np.ndarray) -> Any:
        """In the form that training saw: with its names, and its order of categories."""
        columns = [] if self.table is None else self.table.columns
        typed = columns and self.names is not None and self.first is not self.last  # a step may read types
        if not (typed or any(each.categories for each in columns)):
            return (
                cells if self.names is None else need("pandas", "tables").DataFrame(cells, columns=self.names)
            )
        names: Any = self.names or range(len(columns))
        return frame_of(
            columns,
            cells,
            names,
            lambda at: self._values(columns[at], self.categories.get(names[at]), cells[:, at]),
        )

    def _values(self, column: Column, known: list[Any] | None, cells: np.ndarray) -> Any:
        if column.categories is None:
            return column.values(cells)
        if not (structure.booster_of(self.first)[0] or kind(self.first) in structure.BOOSTED):
            return column.values(cells)
        values = replace(column, dtype="category").values(cells)
        return values.set_categories([each for each in known if each == each]) if known else values


def led_by(logits: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Lift the `chosen` class where it does not lead: by less the more it trails, to leave a slope."""
    rows, others = np.arange(len(logits)), logits.copy()
    others[rows, chosen] = -np.inf
    top = others.max(1)
    behind = top - logits[rows, chosen]
    lifted = top + LEAD * (1 + np.abs(top)) / (1 + behind.clip(0, 50))
    logits[rows, chosen] = np.where(behind >= 0, lifted, logits[rows, chosen])
    # Scores that all lie between 0 and 1 would be read as probabilities.
    return logits - logits.max(1, keepdims=True) - 1
