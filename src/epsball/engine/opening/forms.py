"""Choosing how to run the model for the search: by rule, from the hardware, the model and the job's size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from epsball.core.errors import InputError
from epsball.core.options import Options
from epsball.engine.hardware import has_bfloat16
from epsball.engine.meter import Meter
from epsball.engine.opening.contact import Contact, agree
from epsball.models import generators
from epsball.models.lens import Form, Lens

CACHED_ACTIVATIONS = 6e6  # values; a CPU batch beyond this no longer fits the cache
PLANNING = 4e10  # multiplications that a GPU does in a small part of the time that it plans a batch's length
WORTH_FOLDING = 48  # passes in the whole job
WORTH_REDUCING = 3e6  # multiplications an input; below it the casts cost what they save
WORTH_A_CAST = 1.5e7  # the same for a call, on a CPU


@dataclass
class Forms:
    full: Lens
    reduced: Lens | None
    fewest: float = 0  # rows in a call, for reduced precision to pay

    def lens(self, rows: int, precise: bool) -> Lens:
        return self.full if precise or rows < self.fewest else self.reduced or self.full

    def __str__(self) -> str:
        return str((self.reduced or self.full).form)


def remarks(contact: Contact, meter: Meter) -> Iterator[tuple[str, str]]:
    """What the search had to see past, as codes and plain words."""
    if meter.reader.kind == "probabilities":
        how = "the logits before its last layer" if contact.survey.final else "their logarithms"
        yield (
            "probabilities",
            f"The model returns probabilities, whose gradients can vanish. The search used {how}.",
        )
    if contact.cut:
        yield (
            "outside-autograd",
            "A step of the model runs outside autograd, and so has no gradient. The search ran that "
            "step as it is, and passed gradients straight across it.",
        )


def batch_size(contact: Contact, values: int, device: torch.device) -> int:
    survey = contact.survey
    if not survey.activations:
        return max(8, min(1024, 2**20 // values))
    per_row = survey.activations + 2 * values
    if device.type == "cuda":
        # By the card's size rather than what is free, so that the same call gives the same result.
        rows = torch.cuda.get_device_properties(device).total_memory / (per_row * 4 * 12)
        return 2 ** int(max(1, min(rows, 8192))).bit_length() // 2
    # Each batch streams all the weights through the cache, so heavy weights want more rows.
    rows = max(CACHED_ACTIVATIONS / per_row, min(64, 2 * survey.weights / per_row), 2)
    return 2 ** round(torch.tensor(min(rows, 256)).log2().item())


def grain(contact: Contact, device: torch.device) -> int:
    """cuDNN plans anew for each length of batch, which takes far longer than a few spare rows do."""
    if device.type != "cuda" or not contact.survey.kinds["conv"]:
        return 1
    return 1 << int(PLANNING / contact.survey.products).bit_length()


def choose(
    meter: Meter, contact: Contact, options: Options, passes: float, through: bool, exact: bool
) -> Forms:
    """Keep a faster form only if its outputs agree with the model's own.

    `passes` is the job's rough size. An `exact` job must follow float32's own gradient.
    """
    survey, device = contact.survey, meter.model.device
    call, rows = contact.twin or (meter.model, None)
    plain = Form(through=through, bridge=contact.cut, copies=contact.changes_input, twin=bool(contact.twin))
    forms = Forms(Lens(call, survey, plain, rows), None)
    asked = options.precision == "bfloat16"
    if not survey.weights or (passes < WORTH_FOLDING and not asked) or (meter.limit or 100) <= 20:
        return forms
    x = contact.point.detach()[:4]
    inputs = torch.arange(len(x), device=device)
    reference = contact.logits.detach()[:4]
    if contact.random or survey.final or contact.twin:
        with generators.PrivateGenerators(0, device):
            reference = meter.logits(inputs, x, forms.full)

    def checked(form: Form, tolerance: float) -> Lens | None:
        lens = Lens(call, survey, form, rows)
        try:
            with generators.PrivateGenerators(0, device):
                _, _, logits = meter.slope(inputs, x, lambda logits, _: logits[:, 0], lens, 0.1 * through)
        except InputError, RuntimeError:
            return None
        return lens if agree(logits, reference, tolerance) else None

    forms.full = checked(replace(plain, fast=True), 20 * contact.precision) or forms.full
    pays = (
        options.precision == "auto"
        and not exact
        and not survey.kinds["sign"]  # it would flip those near zero
        and survey.products >= WORTH_REDUCING
        and has_bfloat16(device)
    )
    if device.type == "cpu" and not asked:
        forms.fewest = WORTH_A_CAST / survey.products
    if asked or (pays and contact.precision < 2e-3):
        forms.reduced = checked(replace(forms.full.form, reduced=torch.bfloat16), 0.05)
    return forms
