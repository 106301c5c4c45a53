"""Every call of the model goes through here, to be batched, counted and held to its limit."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from epsball.core.errors import Incomplete, InputError, ModelError
from epsball.core.model import Model, Tab
from epsball.core.outputs import Reader, columns
from epsball.core.space import Layout, Space
from epsball.engine.hardware import whole_float32
from epsball.models.lens import Lens


def out_of_memory(error: BaseException | None) -> bool:
    cpu = isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    return cpu or isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)


class Meter:
    reader: Reader

    def __init__(self, model: Model, space: Space, limit: int | None) -> None:
        self.model, self.space, self.limit = model, space, limit
        self.feed = Layout.AS_IS  # how the model wants its rows
        self.batch = 8
        self.grain = 1  # batches are filled up to a multiple of this, or to a power of two below it
        self.forward = self.backward = self.filler = 0
        self.broken_gradients = torch.zeros((), dtype=torch.bool, device=model.device)
        self.spent = torch.zeros(0, dtype=torch.long)  # by each input of the block
        self.tick: Callable[[], None] | None = None

    @property
    def passes(self) -> int:
        """Those that a search asked for. The rows that fill a batch up count only as queries."""
        return self.forward + self.backward - self.filler

    def begin(self, inputs: int) -> None:
        self.spent = torch.zeros(inputs, dtype=torch.long, device=self.model.device)

    def affordable(self, inputs: Tensor, cost: int, reserve: int) -> Tensor | None:
        """Which of these points, taken in order, leave their input `reserve` queries. None if all do."""
        if self.limit is None:
            return None
        spare = self.limit - reserve - self.spent
        if bool((inputs.bincount(minlength=len(spare)) * cost <= spare.clamp_min(0)).all()):
            return None
        ordered, order = inputs.sort(stable=True)
        turn = torch.arange(1, len(inputs) + 1, device=inputs.device) - torch.searchsorted(ordered, ordered)
        return torch.empty_like(inputs, dtype=torch.bool).scatter_(0, order, turn * cost <= spare[ordered])

    def call(
        self, inputs: Tensor, x: Tensor, through: Callable[[Tensor], Tensor] | None = None, keep: int = 0
    ) -> Tensor:
        """The raw reply to one batch, from the model or from `through`, a form of it."""
        rows = self.feed.from_space(x.view(len(x), *self.space.shape))
        if self.model.queries is None:
            self._charge(inputs)
            self.forward += len(x)
        try:
            with nullcontext() if self.model.queries is None else self._tab(inputs, keep):
                return columns((through or self.model)(rows), len(x))
        except InputError, Incomplete:
            raise
        except Exception as error:
            if out_of_memory(error):
                raise
            raise ModelError(
                f"The model raised {type(error).__name__} on a batch of shape {tuple(rows.shape)}: {error}\n"
                "Check that the data has the size and channels that the model takes (--resize, --crop), "
                "and that the model accepts a float batch of any length."
            ) from error

    @contextmanager
    def _tab(self, inputs: Tensor, keep: int) -> Iterator[None]:
        """Charge what a server was really sent, retries and padding included."""
        before = (self.limit or 2**40) - self.spent
        self.model.tab = tab = Tab(inputs.numpy(), before.numpy().copy(), keep)
        try:
            yield
        finally:
            self.model.tab, sent = None, before - torch.from_numpy(tab.left)
            self.spent += sent
            self.forward += int(sent.sum())

    def logits(self, inputs: Tensor, x: Tensor, lens: Lens | None = None, keep: int = 0) -> Tensor:
        """From the user's own model, unless a lens is given. A server's retries leave each input `keep`."""

        def one(rows: slice) -> Tensor:
            owners, points, count = self._filled(inputs[rows], x[rows])
            # A copy, since a module may normalise its input in place.
            return self.call(owners, points.clone(), lens, keep)[:count]

        with whole_float32(x.device, lens is None):
            raw = self._batched(len(x), one)
        return self.read(raw[0] if len(raw) == 1 else torch.cat(raw), lens)

    def read(self, raw: Tensor, lens: Lens | None) -> Tensor:
        return self.reader.logits(raw, "logits" if lens is not None and lens.survey.final else None)

    def slope(
        self, inputs: Tensor, x: Tensor, loss: Callable[[Tensor, slice], Tensor], lens: Lens, smoothing: float
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Gradient, loss and logits. `loss` gets a batch's logits and its place among the rows."""

        def one(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
            owners, points, count = self._filled(inputs[rows], x[rows])
            with torch.enable_grad():
                point = points.detach().requires_grad_()
                given = point.clone() if lens.form.copies else point
                logits = self.read(self.call(owners, given, lambda x: lens(x, smoothing)), lens)
                logits = logits if count is None else logits[:count]
                value = loss(logits, rows)
                return self.differentiate(owners, point, value)[:count], value.detach(), logits.detach()

        parts = self._batched(len(x), one)
        gradient, value, logits = parts[0] if len(parts) == 1 else map(torch.cat, zip(*parts, strict=True))
        return gradient, value, logits

    def differentiate(self, inputs: Tensor, point: Tensor, value: Tensor) -> Tensor:
        """The gradient of each column of `value`; zero where autograd finds no path."""
        gradients = []
        losses = value.unbind(1) if value.ndim == 2 else (value,)
        for column in losses:
            gradient = None
            if column.requires_grad:
                more = column is not losses[-1]
                (gradient,) = torch.autograd.grad(column.sum(), point, retain_graph=more, allow_unused=True)
            if gradient is not None:
                self._charge(inputs)
                self.backward += len(point)
                self.filler += len(point) - len(value)
            gradients.append(torch.zeros_like(point) if gradient is None else gradient)
        return torch.stack(gradients, 1) if value.ndim == 2 else gradients[0]

    def mend(self, gradient: Tensor) -> None:
        """Read NaN and infinity as zero. A CPU looks first, to save the write; a GPU would have to wait."""
        total = gradient.sum()
        if not (gradient.is_cpu and math.isfinite(total)):
            gradient.nan_to_num_(0, 0, 0)
            self.broken_gradients |= ~total.isfinite()

    def _filled(self, inputs: Tensor, x: Tensor) -> tuple[Tensor, Tensor, int | None]:
        """Repeat rows up to a length that recurs, and give the true count if it differs."""
        count = len(x)
        length = min(1 << (count - 1).bit_length(), count + -count % self.grain, self.batch)
        if length <= count or self.limit is not None:
            return inputs, x, None
        self.filler += length - count
        rows = torch.arange(length, device=x.device) % count
        return inputs[rows], x[rows], count

    def _charge(self, inputs: Tensor) -> None:
        self.spent.index_add_(0, inputs, torch.ones_like(inputs))

    def _batched[T](self, rows: int, work: Callable[[slice], T]) -> list[T]:
        results, start = [], 0
        while start < rows:
            try:
                results.append(work(slice(start, start + self.batch)))
                start += self.batch
            except Exception as error:
                if not out_of_memory(error):
                    raise
                if min(self.batch, rows - start) == 1:
                    raise InputError(
                        "One input does not fit in memory. Use a larger device, or smaller inputs."
                    ) from error
                self.batch = min(self.batch, rows - start) // 2
            if self.tick is not None:
                self.tick()
        return results
