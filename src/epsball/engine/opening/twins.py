"""Choosing the stand-in that lends a model its gradients, by holding its outputs against the model's own."""

from typing import NamedTuple

import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Twin
from epsball.core.outputs import columns, kind_of
from epsball.engine.meter import Meter
from epsball.models.lens import Survey
from epsball.models.shapes import in_pieces
from epsball.models.wording import cause

TOLERANCE = 0.03  # of the outputs' range, for quantised and half-precision graphs, which round differently
LEAST_SHARE = 1e-12  # libraries differ on where smaller probabilities become 0


class Match(NamedTuple):
    twin: Twin
    survey: Survey
    cut: bool
    changes_input: bool


def is_cut(output: Tensor, point: Tensor) -> bool:
    """Whether autograd finds no way from the output back to the input."""
    pending, seen = [output.grad_fn], set()
    while pending:
        node = pending.pop()
        if getattr(node, "variable", None) is point:
            return False
        if node is not None and node not in seen:
            seen.add(node)
            pending += [parent for parent, _ in reversed(node.next_functions)]
    return True


def find_twin(
    meter: Meter, x: Tensor, raw: Tensor, random: bool, bridges: bool
) -> tuple[Match | None, str | None]:
    """The first twin that gives `raw` for `x`, or why none does. Neither, for a model that needs no twin.

    With `bridges`, a step outside autograd is no bar.
    """
    # Three rows or more, since a twin that mixes up the rows of a batch would pass on one.
    frugal = meter.limit is not None and meter.limit <= 20
    inputs = torch.arange(len(x) if frugal else max(3, len(x)), device=x.device) % len(x)
    why = None
    try:
        for twin in meter.model.twins():
            if meter.limit is not None and int(meter.spent.max()) + 3 > meter.limit:
                why = why or "the query limit leaves none to check it with"
                break
            try:
                match, output = _run(meter, twin, inputs, x[inputs])
            except (InputError, RuntimeError) as error:  # here the twin is at fault, and not the user
                why = cause(error.__cause__ or error)
                continue
            if match.cut and not (bridges and match.survey.weights):
                why = "it has no gradient"
            elif random or _close(output, raw[inputs]):
                return match, None
            else:
                why = "its outputs differ from the model's own"
    except InputError:
        raise
    except Exception as error:  # a converter may raise anything
        why = cause(error)
    return None, why and f"The model could not be given gradients by running it in torch ({why})."


def _run(meter: Meter, twin: Twin, inputs: Tensor, x: Tensor) -> tuple[Match, Tensor]:
    surveys = []

    def watched(rows: Tensor) -> Tensor:
        with Survey() as survey:
            output = twin.call(rows)
        survey.close(columns(output.detach(), len(rows)))
        surveys.append(survey)
        return output

    with torch.enable_grad():
        point = x.clone().requires_grad_()
        given = point.clone()
        output = meter.call(inputs, given, lambda rows: in_pieces(watched, rows, twin.rows))
        if meter.limit is None or meter.limit > 20:  # an operator may lack a backward pass
            meter.differentiate(inputs, point, output[:, 0])
    return Match(twin, surveys[0], is_cut(output, point), given._version > 0), output.detach()


def _close(output: Tensor, reference: Tensor) -> bool:
    """On most rows: one value on the other side of a sign or a rounding can change a row entirely."""
    if output.shape != reference.shape:
        return False
    pair = torch.stack([output.float(), reference.float()]).nan_to_num(0, 0, 0)
    if kind_of(reference, None) == "probabilities":
        pair = pair.clamp_min(LEAST_SHARE).log()
    scale = pair[1].max() - pair[1].min() + 0.01 * pair[1].abs().max()
    return float(((pair[0] - pair[1]).abs().amax(1) <= TOLERANCE * scale).float().mean()) > 0.5
