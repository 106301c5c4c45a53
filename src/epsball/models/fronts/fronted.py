"""A model with a step on images put in front of it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card, Model, Twin
from epsball.core.space import Layout


class Fronted(Model):
    option: str  # the user's name for the step

    def __init__(self, inner: Model, card: Card) -> None:
        if inner.queries is not None:
            raise InputError(f"{self.option} needs a model that runs here, not on a server. Leave it out.")
        if inner.varied:
            raise InputError(f"{inner.card.name} is loaded already with vary. Give all options in one call.")
        self.inner, self.card, self.device, self.access = inner, card, inner.device, inner.access
        self.flat = False

    def notes(self) -> Iterator[tuple[str, str]]:
        return self.inner.notes()

    @abstractmethod
    def step(self, images: Tensor) -> Tensor:
        """For a verdict. Images are channels first."""

    @abstractmethod
    def search_step(self, images: Tensor) -> Tensor:
        """For the search, with a gradient."""

    def __call__(self, x: Tensor) -> Tensor:
        return self._through(self.step, self.inner, x)

    def twins(self) -> Iterator[Twin]:
        twin = None
        for twin in self.inner.twins():
            yield Twin(partial(self._through, self.search_step, twin.call), twin.rows)
        if twin is None:
            yield Twin(partial(self._through, self.search_step, self.inner))

    def _through(
        self, step: Callable[[Tensor], Tensor], model: Callable[[Tensor], Tensor], x: Tensor
    ) -> Tensor:
        layout = Layout.NO_CHANNEL if x.ndim == 3 else Layout.of(tuple(x.shape[1:]))
        images = layout.to_space(x)
        if images.ndim != 4 or images.shape[1] > 4:
            raise ValueError(f"{self.option} is for images")
        if self.flat and images.shape[1] > 1:
            raise ValueError("colour images have no one flat order")
        return model((Layout.FLAT if self.flat else layout).from_space(step(images)))

    def feeds(self) -> Iterator[None]:
        for self.flat in (False, True):
            yield from self.inner.feeds()

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.inner.opened():
            yield

    def digest(self) -> str | None:
        return self.inner.digest()


def innermost(model: Model) -> Model:
    return innermost(model.inner) if isinstance(model, Fronted) else model
