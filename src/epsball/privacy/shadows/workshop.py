"""Training one shadow and asking it about every record. All of this can be sent to another process."""

import re
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Model, Preprocessing
from epsball.core.space import Layout
from epsball.core.table import Table
from epsball.data.arrays import as_tensor
from epsball.engine.borrowing import borrowed
from epsball.engine.hardware import repeatable
from epsball.engine.meter import out_of_memory
from epsball.models.estimators import Estimator
from epsball.models.generators import CPU, PrivateGenerators
from epsball.models.load import load_model
from epsball.models.preprocessing import Normalise
from epsball.models.torch import usable_device
from epsball.models.wording import cause, some
from epsball.privacy.answers.asking import Asked
from epsball.privacy.answers.form import answers_of
from epsball.privacy.answers.nudging import Nudged
from epsball.privacy.records.pile import Container
from epsball.privacy.records.values import as_floats
from epsball.privacy.shadows.recipes import Train, allow_new_categories

WORTH_THREADS = 2e6  # multiplications a record, from which threads do as well as processes


@dataclass(frozen=True)
class Workshop:
    x: np.ndarray
    y: np.ndarray
    table: Table | None
    classes: int
    nudged: Nudged | None = None  # where the target gives only labels
    device: torch.device = CPU  # the target's
    threads: int = 1  # that one training can keep busy
    tensors: bool = False  # whether `train` gets tensors, which are on that device
    ready: Any = None  # a table's rows as `train` gets them
    feed: Layout = Layout.AS_IS
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    values: np.ndarray | None = None  # an estimator's own labels, by class number
    names: tuple[str, ...] = ()  # those as text

    def suited_to(self, ask: Asked | None, container: Container) -> Workshop:
        """So that `train` gets records as the user gave them or, from files, as the target takes them."""
        model: Any = None if ask is None else ask.model
        if isinstance(model, Estimator):
            ready = None if self.table is None else model.rows(self.x)
            return replace(self, ready=ready, feed=Layout.FLAT, **own_labels(model))
        if ask is None:
            shop = replace(self, feed=Layout.of(self.x.shape[1:]))
        else:
            shop = replace(
                self,
                feed=ask.meter.feed,
                preprocessing=model.card.preprocessing,
                device=model.device,
                threads=4 if ask.products >= WORTH_THREADS else 1,
            )
        framed = container == "frame" or (container == "stored" and getattr(model, "framed", ask is None))
        if self.table is not None and framed:
            return replace(shop, ready=self.table.frame(self.x))
        if container == "array" or (container == "stored" and getattr(model, "takes_numpy", False)):
            return shop
        return replace(shop, tensors=True)

    def answers(self, train: Train, rows: np.ndarray, seed: int) -> np.ndarray:
        x, y = as_tensor(self.x), as_tensor(self.y)
        with warnings.catch_warnings(action="ignore"):  # the same warning from every shadow helps nobody
            shadow = self._trained(train, rows, seed)
            with borrowed(shadow, seed):
                ask = Asked(shadow, x, self.table, labels_only=self.nudged is not None)
                if ask.labels_only and self.nudged is None:
                    raise InputError(
                        "The target gives scores, and the model from train gives only labels. Return one "
                        "like it."
                    )
                read = answers_of if self.nudged is None else self.nudged.answers
                return read(ask, x, y, self.classes, self._places(shadow, ask))

    def _trained(self, train: Train, rows: np.ndarray, seed: int) -> Model:
        with torch.inference_mode(False), torch.enable_grad(), repeatable():
            made = self._made(train, rows, seed)
        if made is None:
            raise InputError("train returned nothing. It must return the model that it trained.")
        front = self.preprocessing
        settings: dict[str, Any] = (
            {"mean": front.mean, "std": front.std, "scale": front.scale} if Normalise.of(front) else {}
        )
        shadow = load_model(made, **settings)
        if isinstance(shadow, Estimator):
            allow_new_categories(shadow.estimator)
        return shadow

    def _made(self, train: Train, rows: np.ndarray, seed: int) -> Any:
        """A recipe that names no device builds its network on the CPU, and fails on tensors elsewhere.

        Changing torch's default device mends most of those, but breaks a shuffling DataLoader.
        """
        device = usable_device(self.device)
        ways: list[tuple[torch.device, Any]] = [(CPU, nullcontext())]
        if self.tensors and device != CPU:
            ways = [(device, nullcontext()), (device, device), *ways]
        for place, default in ways:
            x, y = self._given(rows, place)
            try:
                with PrivateGenerators(seed, device), default:
                    return train(x, y, seed)
            except Exception as error:
                misplaced = re.search("device|cuda", str(error), re.IGNORECASE) and not out_of_memory(error)
                if place == CPU or not misplaced:
                    raise InputError(
                        f"Training a shadow failed: {cause(error)}\nIt is called as train(x, y, seed), and x "
                        f"was a {type(x).__name__} of shape {tuple(x.shape)}."
                    ) from error

    def _given(self, rows: np.ndarray, device: torch.device) -> tuple[Any, Any]:
        y = self.y[rows] if self.values is None else self.values[self.y[rows]]
        if self.ready is not None:
            framed = hasattr(self.ready, "iloc")
            return self.ready.iloc[rows].reset_index(drop=True) if framed else self.ready[rows], y
        x = as_floats(torch.from_numpy(self.x[rows]))
        x = self.feed.from_space(
            Layout.of(tuple(x.shape[1:])).to_space(x if self.table is None else x.float())
        )
        if front := Normalise.of(self.preprocessing):
            x = front(x)
        return (x.to(device), torch.from_numpy(y).to(device)) if self.tensors else (x.numpy(), y)

    def _places(self, shadow: Model, ask: Asked) -> Tensor | None:
        """An estimator has outputs only for the classes that it saw."""
        known = self.names or [str(number) for number in range(self.classes)]
        labels = getattr(shadow, "labels", None)
        if foreign := [each for each in labels or () if each not in known]:
            raise InputError(
                f"The model from train has the classes {some(foreign)}. Fit it on the y that it is given."
            )
        if not labels and ask.classes > self.classes and not ask.labels_only:
            raise InputError(
                f"The model from train has {ask.classes} outputs, and the target has {self.classes}."
            )
        return torch.tensor([known.index(each) for each in labels]) if labels else None


def own_labels(model: Estimator) -> dict[str, Any]:
    """The estimator's labels, and after them any in the data that it never saw."""
    if not model.labels:
        return {}
    known, unseen = np.asarray(model.estimator.classes_), (model.card.classes or ())[len(model.labels) :]
    values = (
        np.array([*known, *unseen], object)
        if known.dtype.kind in "USO"
        else np.append(known, np.array(unseen, float).astype(known.dtype))
    )
    return {"values": values, "names": (*model.labels, *unseen)}
