"""The lens itself: it routes each of the model's calls to a cheaper or smoother one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from epsball.models.lens.bridge import graft
from epsball.models.lens.calls import (
    KINDS,
    KINKS,
    STEPS,
    Function,
    argument,
    has_own_weights,
    in_place,
    with_backward,
)
from epsball.models.lens.kernels import attention
from epsball.models.lens.kinks import smooth, smooth_max_pool
from epsball.models.lens.signs import Signs
from epsball.models.lens.survey import Survey
from epsball.models.lens.weights import Layer
from epsball.models.shapes import in_pieces


@dataclass(frozen=True)
class Form:
    fast: bool = False  # batch norm folded, channels last
    reduced: torch.dtype | None = None
    through: bool = False  # gradients pass through rounding and sign
    bridge: bool = False  # and across steps outside autograd
    copies: bool = False  # the model changes its input in place, so it gets a copy
    twin: bool = False  # it is a stand-in that is run

    def __str__(self) -> str:
        parts = ["a stand-in with gradients"] * self.twin + ["frozen weights, channels last"] * self.fast
        parts = parts or ["the model as it is"]
        return ", ".join(parts + ([str(self.reduced).removeprefix("torch.")] if self.reduced else []))


class Lens(TorchFunctionMode):
    """Runs a model in one form. A final softmax or sigmoid is left out, so the output is logits."""

    def __init__(
        self, model: Callable[[Tensor], Tensor], survey: Survey, form: Form, rows: int | None = None
    ) -> None:
        super().__init__()
        self.model, self.survey, self.form, self.rows = model, survey, form, rows
        self.layers: dict[tuple[int, int], tuple[Tensor, Layer]] = {}
        self.flat: tuple[Tensor, int] | None = None  # an image flattened channels last, and its channels
        self.folded = {id(norm[0]) for norm in survey.folds.values()} if form.fast else set()
        self.spreads: dict[tuple[str, int], float] = {}  # of each kink's input, when first seen
        self.signs = Signs()
        self.seen: Counter[str] = Counter()
        self.smoothing = 0.0
        # Whether blur alone would change any call.
        self.idle = form == Form(copies=form.copies) and not (survey.final or survey.kinds["recurrent"])
        self.source: Tensor | None = None  # what a bridge would start from

    def __call__(self, x: Tensor, smoothing: float = 0.0) -> Tensor:
        self.smoothing = smoothing
        return in_pieces(self._once, x, self.rows)

    def _once(self, x: Tensor) -> Tensor:
        if self.idle and not self.smoothing:
            return self.model(x)
        self.seen.clear()
        self.source = x if self.form.bridge and x.requires_grad else None
        if self.form.reduced is None:
            with self:
                return self.model(x)
        with torch.autocast(x.device.type, self.form.reduced), self:
            return self.model(x)

    def __torch_function__(
        self, function: Function, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kind, kwargs = KINDS.get(function), kwargs or {}
        if self.source is not None:
            torch.set_grad_enabled(True)  # undoes a `no_grad` inside the model
            args = self._bridged(kind, args)
        if kind is None or not args:
            return function(*args, **kwargs)
        self.seen[kind] += 1
        place = (kind, self.seen[kind])
        if place == self.survey.final:
            return args[0]
        if kind in KINKS or kind in STEPS or kind == "max_pool":
            return self._kink(place, function, args, kwargs)
        if self.form.fast:
            if kind in ("conv", "linear"):
                return self._weighted(function, args, kwargs)
            if kind == "attention" and self.form.reduced is not None and args[0].is_cpu:
                return attention(*args, **kwargs)
            if kind == "batch_norm" and id(args[1]) in self.folded:
                return args[0]
            if place in self.survey.flats and args[0].ndim == 4:
                # Channels last is flat already, in another order; the layer's weights take that order.
                self.flat = (args[0].permute(0, 2, 3, 1).flatten(1), args[0].shape[1])
                return self.flat[0]
            if kind == "view" and not args[0].is_contiguous() and not isinstance(args[-1], torch.dtype):
                return args[0].reshape(*args[1:], **kwargs)  # channels last cannot be viewed flat
        return function(*with_backward(kind, args), **kwargs)

    def _bridged(self, kind: str | None, args: tuple[Any, ...]) -> tuple[Any, ...]:
        first = args[0] if args else None
        if not isinstance(first, Tensor) or isinstance(first, nn.Parameter) or self.source is None:
            return args
        if kind == "leave":
            return (first.detach(), *args[1:])
        if kind in ("conv", "linear", "matmul") and not first.requires_grad:
            first = graft(first, self.source)
        if first.requires_grad and first.ndim > 1 and len(first) == len(self.source):
            self.source = first
        return (first, *args[1:])

    def _kink(
        self, place: tuple[str, int], function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        kind, h = place[0], args[0]
        wanted = self.form.through if kind in STEPS else self.smoothing > 0
        if not (wanted and h.requires_grad and h.numel()):
            return function(*args, **kwargs)
        if kind == "sign":
            if in_place(function, kwargs):
                return h.copy_(self.signs(place[1], h.clone(), self.smoothing))
            return self.signs(place[1], h, self.smoothing)
        if kind == "max_pool":
            return smooth_max_pool(function, args, kwargs, min(0.5, self.smoothing))
        if place not in self.spreads:
            self.spreads[place] = float(h.detach().float().nan_to_num(0, 0, 0).std(correction=0)) or 1.0
        width = self.spreads[place] * self.smoothing
        if in_place(function, kwargs) and not self.form.fast:  # the fast form is checked not to need this
            return h.copy_(smooth(kind, function, (h.clone(), *args[1:]), kwargs, width))
        return smooth(kind, function, args, kwargs, width)

    def _weighted(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        x, weight, bias = args[0], argument(args, kwargs, 1, "weight"), argument(args, kwargs, 2, "bias")
        if not has_own_weights(args, kwargs):
            return function(*args, **kwargs)
        channels = 1
        if self.flat is not None and self.flat[0] is x:
            channels, self.flat = self.flat[1], None
        # Logits in bfloat16 have three digits, too few to rank margins by.
        reduced = None if weight is self.survey.head else self.form.reduced
        if (key := (id(weight), channels)) not in self.layers:
            norm = self.survey.folds.get(id(weight))
            self.layers[key] = (weight, Layer(weight, bias, norm, reduced or weight.dtype, channels))
        layer = self.layers[key][1]
        options = {name: value for name, value in kwargs.items() if name not in ("weight", "bias")}
        if reduced is not self.form.reduced:
            with torch.autocast(x.device.type, enabled=False):
                return layer(function, x.to(weight.dtype), args[3:], options)
        return layer(function, x, args[3:], options)
