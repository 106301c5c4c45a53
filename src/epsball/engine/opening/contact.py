"""First contact with a model: how it takes its input, what it gives back, and whether it is random."""

from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from epsball.core.errors import InputError, ModelError
from epsball.core.model import Twin
from epsball.core.outputs import Reader, kind_of
from epsball.core.protocols import ACCESS, Access
from epsball.core.space import Layout, Space
from epsball.engine.hardware import has_tf32, whole_float32
from epsball.engine.meter import Meter, out_of_memory
from epsball.engine.opening.twins import find_twin, is_cut
from epsball.models import generators
from epsball.models.fronts.fronted import innermost
from epsball.models.lens import Survey
from epsball.models.torch import TorchModel

ROWS = 8
TF32_NOISE = 1e-3
WEAKER = "which takes more queries and may find less."


@dataclass
class Contact:
    point: Tensor  # the first few inputs
    logits: Tensor  # with their graph, where the model gives gradients
    survey: Survey
    access: Access
    precision: float  # the relative rounding noise of the outputs, as the user's own calls have it
    floor: float  # the same for the verdict's calls, which do without TF32
    changes_input: bool
    random: bool = False
    twin: Twin | None = None  # where the gradients are not the model's own; `survey` is then of this
    why_no_twin: str | None = None
    notes: list[tuple[str, str]] = field(default_factory=list)

    @cached_property
    def cut(self) -> bool:
        return is_cut(self.logits, self.point)


def layouts(space: Space) -> list[Layout]:
    """The user's own layout first, then the others in which a model might want an image."""
    others = [Layout.AS_IS, Layout.CHANNELS_LAST] if space.is_image else []
    others += [Layout.NO_CHANNEL, Layout.FLAT] if space.is_image and space.shape[0] == 1 else []
    return list(dict.fromkeys([space.layout, *others]))


def first_reply(meter: Meter, x: Tensor, gradients: bool) -> tuple[Tensor, Tensor, Survey, bool]:
    """Try each way of passing the rows. Where none works, the first one's error is the one to show."""
    errors: list[ModelError] = []
    for meter.feed in layouts(meter.space):  # noqa: B020
        for _ in meter.model.feeds():
            for tracked in (True, False) if gradients else (False,):
                if errors and meter.limit is not None and int(meter.spent.max()) + 3 > meter.limit:
                    raise errors[0]
                point, survey = x.clone().requires_grad_(tracked), Survey()
                watched = gradients or isinstance(meter.model, TorchModel)

                def call(rows: Tensor, survey: Survey = survey, watched: bool = watched) -> Tensor:
                    with survey if watched else nullcontext():
                        return meter.model(rows)

                try:
                    with torch.set_grad_enabled(tracked):
                        given = point.clone()
                        raw = meter.call(torch.arange(len(x), device=x.device), given, call)
                    return point, raw, survey, given._version > 0
                except ModelError as error:
                    errors.append(error)
                    if "grad" not in str(error).lower():
                        break
    raise next((error for error in errors if "grad" not in str(error).lower()), errors[0])


def meet(meter: Meter, x: Tensor, wanted: Access | None, look_twice: bool) -> Contact:
    with meter.model.view(0), whole_float32(meter.model.device):
        contact = _meet(meter, x, wanted, look_twice)
    contact.random |= meter.model.varied
    return contact


def _meet(meter: Meter, x: Tensor, wanted: Access | None, look_twice: bool) -> Contact:
    model = meter.model
    gradients = model.access == "gradients" and wanted in (None, "gradients")
    before = generators.position(model.device)
    try:
        point, raw, survey, changes_input = first_reply(meter, x[: min(ROWS, meter.batch)], gradients)
    except (RuntimeError, MemoryError) as error:
        if not out_of_memory(error):
            raise
        point, raw, survey, changes_input = first_reply(meter, x[:1], gradients)
    drew = generators.position(model.device) != before
    survey.close(raw.detach())
    bridges = isinstance(innermost(model), TorchModel) or wanted == "gradients"
    match, why_not = (
        find_twin(meter, point.detach(), raw.detach(), drew, bridges) if gradients else (None, None)
    )
    survey = survey if match is None else match.survey

    # Scores that were rounded after a softmax look like any function's, so the survey must not rule them out.
    seen = survey.weights > 0 and (raw.requires_grad or match is not None or raw.shape[1] == 1)
    kind = kind_of(raw, True if survey.final else False if seen else None)
    meter.reader = Reader(
        kind, 2 if kind == "labels" else max(2, raw.shape[1]), labels_only=wanted == "labels"
    )
    with torch.enable_grad():
        logits = meter.read(raw, None)
    floor = max(1e-5, 2 * torch.finfo(raw.dtype).eps if raw.is_floating_point() else 0.0)
    precision = max(floor, TF32_NOISE * has_tf32(model.device, survey.kinds))
    contact = Contact(point, logits, survey, "labels", precision, floor, changes_input)

    contact.notes += model.notes()
    if match is not None:
        contact.twin, contact.cut, contact.changes_input = match.twin, match.cut, match.changes_input
    if why_not is not None and kind != "labels":
        contact.access, contact.why_no_twin = "scores", why_not
        contact.notes.append(("no-gradients", f"{why_not} It was searched from its scores alone, {WEAKER}"))
    elif kind != "labels":
        can_bridge = bridges and survey.weights > 0
        contact.access = "gradients" if gradients and (can_bridge or not contact.cut) else "scores"
    if wanted is not None:
        if ACCESS.index(wanted) > ACCESS.index(contact.access):
            text = why_not or f"The model gives {contact.access} but no {wanted}."
            raise InputError(f"{text} Use access {contact.access}.")
        contact.access = wanted

    if drew or (look_twice and (meter.limit is None or meter.limit > 20)):
        again = meter.logits(torch.arange(len(point), device=x.device), point.detach())
        first = logits.detach()
        contact.random = again.shape != first.shape or not agree(again, first, 10 * contact.floor)
    return contact


def agree(logits: Tensor, reference: Tensor, tolerance: float) -> bool:
    """Whether the likely classes' scores match, to a share of their size."""
    top, classes = reference.nan_to_num(0, 0, 0).topk(min(5, reference.shape[1]))
    gaps = logits.nan_to_num(0, 0, 0).gather(1, classes) - top
    return float(gaps.abs().max()) <= tolerance * float(top[top > -1e20].abs().max().clamp_min(1e-20))
