"""Labels and targets as class numbers, refusing those that the model does not have."""

import difflib
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.models.estimators import FittedCard


def check_classes(what: str, classes: Tensor, count: int | None, rows: np.ndarray) -> None:
    wrong = (classes < 0) | (classes >= (count or math.inf))
    if bool(wrong.any()):
        first = int(wrong.nonzero()[0])
        known = f"the model has {count} classes, numbered 0 to {count - 1}" if count else "classes start at 0"
        raise InputError(
            f"Row {rows[first]} has the {what} {int(classes[first])}, but {known}. "
            "Number the classes from 0, in the order of the model's outputs."
        )


class Targets:
    """A target as the user gave it: a number, a name, one per input, or `least-likely`."""

    def __init__(self, target: Any, card: Card, inputs: int | None) -> None:
        self.card, self.used = card, 0
        self.least_likely = isinstance(target, str) and target.replace("_", "-") == "least-likely"
        given = target.tolist() if hasattr(target, "tolist") else target
        self.each = isinstance(given, list | tuple | range)
        names = [] if self.least_likely else given if self.each else [given]
        numbers = {name: self._number(name) for name in dict.fromkeys(map(str, names))}
        self.classes = torch.tensor([numbers[str(name)] for name in names], dtype=torch.long)
        if self.each and inputs is not None and len(self.classes) != inputs:
            raise InputError(
                f"There are {len(names)} targets for {inputs} inputs. Give one, or one per input."
            )

    def _number(self, text: str) -> int:
        names = [name.casefold() for name in self.card.classes or ()]
        ids = [name.casefold() for name in self.card.class_ids or ()]
        wanted = text.strip().casefold()
        # ImageNet's names list synonyms: "tench, Tinca tinca".
        synonyms = [[part.strip() for part in name.split(",")] for name in names]
        by_value = isinstance(self.card, FittedCard) and all(name.lstrip("-").isdecimal() for name in names)
        if wanted.removeprefix("-").isdecimal() and not by_value:
            return int(wanted)
        for choices in ([[name] for name in names], [[name] for name in ids], synonyms):
            found = [number for number, options in enumerate(choices) if wanted in options]
            if len(found) > 1:
                raise InputError(f"The classes {found} are all called {text!r}. Give the target's number.")
            if found:
                return found[0]
        close = difflib.get_close_matches(wanted, [part for parts in synonyms for part in parts])
        hint = (
            f"Did you mean {' or '.join(map(repr, close))}?"
            if close
            else "Give a class number, or least-likely."
        )
        raise InputError(f"The model has no class {text!r}{'' if names else ', and no class names'}. {hint}")

    def next(self, logits: Tensor) -> Tensor:
        """The targets of the next rows, given their clean outputs."""
        if self.least_likely:
            return logits.nan_to_num(math.inf).argmin(1)
        if not self.each:
            return self.classes.to(logits.device).expand(len(logits))
        start, self.used = self.used, self.used + len(logits)
        if self.used > len(self.classes):
            raise InputError(
                f"There are more inputs than the {len(self.classes)} targets. Give one per input."
            )
        return self.classes[start : self.used].to(logits.device)
