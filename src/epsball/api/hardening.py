"""`harden`: adversarial training, with an audit before and after."""

import copy
import hashlib
import time
import warnings
from dataclasses import asdict, fields, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from epsball.api.keywords import check_keywords
from epsball.api.searches import audit
from epsball.core.errors import Incomplete, InputError
from epsball.core.model import Model
from epsball.core.options import Options, whole_number
from epsball.core.source import Source
from epsball.data import open_data
from epsball.engine.borrowing import borrowed
from epsball.engine.opening import intake
from epsball.engine.opening.subject import Subject
from epsball.models.load import load_model
from epsball.models.torch import TorchModel
from epsball.models.wording import cause
from epsball.report.comparison import hardened
from epsball.report.comparison.comparing import compared
from epsball.report.parts.folder import check_usable
from epsball.report.search.result import Result
from epsball.workflows import holdout
from epsball.workflows.hardening import Hardening, Recipe

RECIPE = {field.name for field in fields(Recipe)}
AUDITING = {"bounds", "grid", "seed", "precision", "low_accuracy", "progress"}
OTHERS = {"device", "limit", "rows"}


def harden(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    eps: float | str,
    norm: str = "linf",
    test: Any = None,
    held_out: int | None = None,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> nn.Module:
    """A copy of `model`, trained on adversarial examples within `eps`. The model itself is left as it is.

    The copy's `hardening` attribute is a plain dict with the clean and robust accuracy before and after,
    from full audits of data that it was not trained on.

    Args:
        model, x, y, eps: As for `audit`. The model must be a torch module.
        norm: "linf", "l2" or "l1".
        test: Data for those audits, as `(x, y)` or a path. By default a tenth of `x`, up to 1,000 inputs.
        held_out: How many inputs to audit instead.
        out: A folder for the weights and the report. The same call goes on from there after a kill.
        **options: `method` ("pgd", "trades" or "fast"), `epochs`, `steps`, `batch`, `learning_rate` and
            `beta`; and `audit`'s `bounds`, `grid`, `seed`, `limit`, `rows`, `device`, `precision`,
            `low_accuracy` and `progress`. See docs/hardening.md.
    """
    check_keywords("harden", options, RECIPE | AUDITING | OTHERS)
    if eps is None:
        raise InputError("harden needs the radius to train for, such as eps=8/255.")
    given = {key: value for key, value in options.items() if value is not None}
    asked: dict[str, Any] = {key: given[key] for key in given.keys() & AUDITING}
    asked.update(eps=eps, norm=norm)
    shared, recipe = Options(**asked), Recipe(**{key: given[key] for key in given.keys() & RECIPE})
    recipe.check(shared.norm)
    held_out = None if held_out is None else whole_number("held_out", held_out, 1)
    if folder := None if out is None else Path(out).expanduser():
        check_usable(folder, hardened.CONTENTS)
    original = load_model(model, device=given.get("device"))
    pupil = TorchModel(_trainable(original), original.card)
    source = _open(x, y, pupil, limit=given.get("limit"), rows=given.get("rows"), seed=shared.seed)
    original = copy.copy(original)
    original.card = pupil.card = replace(pupil.card, classes=pupil.card.classes or source.classes)
    tested = None if test is None else _open(test, None, pupil)

    def audited(model: Model, data: tuple[Any, Any], **changes: Any) -> Result:
        try:
            result = audit(model, *data, **asked | changes)
        except (KeyboardInterrupt, Incomplete) as error:
            vars(error).pop("result", None)  # half an audit is no result of hardening
            raise
        result.setup.data = tested.name if tested else f"a held-out part of {source.name}"
        return result

    started = time.perf_counter()
    with borrowed(pupil, shared.seed):
        batches = intake.blocks(source)
        first = next(batches)
        subject = Subject(pupil, pupil.card, replace(shared, low_accuracy="ignore"), first, None, False)
        if subject.access != "gradients":
            raise InputError(f"The model gives {subject.access} but no gradients, so it cannot be trained.")
        data = holdout.read(subject, chain([first], batches))
        apart = None if tested is None else holdout.read(subject, _alike(tested, data))
        split = holdout.split(data, apart, held_out, shared.seed)
        before = audited(original, split.test)
        quietly = {"effort": "quick", "progress": None, "low_accuracy": "ignore"}
        job = Hardening(subject, data, split, recipe, lambda: audited(pupil, split.validation, **quietly))
        start = (original.digest(), original.card.preprocessing, split.digest, job.recipe, shared.seed)
        key = repr((start, shared.eps, shared.norm, before.setup.bounds, shared.precision, pupil.device.type))
        state = folder and folder / f"unfinished-{hashlib.sha256(key.encode()).hexdigest()[:12]}.pt"
        weights = job.run(state)
        stronger = _copy(original)  # with the user's own types, memory format and frozen layers
        stronger.load_state_dict(weights)
    after = audited(TorchModel(stronger.eval(), pupil.card), split.test, low_accuracy="ignore")

    comparison = compared([before, after], ["Before", "After"])
    comparison.training = asdict(job.recipe) | {
        "final_steps": job.loss.tally.steps,
        "trained_on": len(split.train),
        "validated_on": len(split.validation[1]),
        "repeats_left_out": split.repeats,
        "labelled": subject.labelled,
        "held_out_of_data": tested is None,
        "checkpoints": job.checks,
        "chosen_epoch": job.chosen["epoch"],
        "seconds": time.perf_counter() - started,
    }
    for doubt in hardened.doubts(before, after):
        comparison.warnings.append(doubt)
        warnings.warn(doubt, stacklevel=2)
    if folder and state:
        hardened.save(comparison, before, after, stronger, folder)
        state.unlink()
    vars(stronger)["hardening"] = comparison.summary()
    return stronger


def _open(x: Any, y: Any, model: Model, **selection: Any) -> Source:
    source = open_data(x, y, card=model.card, **selection)
    if source.records is not None:
        raise InputError("harden does not train on tables. Give the rows as an array or .npz, with bounds.")
    return source


def _alike(test: Source, data: holdout.Rows) -> Any:
    for batch in intake.blocks(test):
        if batch.x.shape[1:] != data.x.shape[1:]:
            raise InputError(
                f"The test inputs are {tuple(batch.x.shape[1:])}, and the training inputs "
                f"{tuple(data.x.shape[1:])}. Bring both to one shape."
            )
        yield batch


def _copy(model: Model) -> nn.Module:
    if type(model) is not TorchModel or not any(True for _ in model.module.parameters()):
        raise InputError(
            f"harden trains the weights of a torch module, and cannot reach any in {model.card.name}. "
            "Give the module itself, without --vary or --full-size."
        )
    try:
        with torch.inference_mode(False):
            return copy.deepcopy(model.module)
    except Exception as error:
        raise InputError(
            f"{model.card.name} cannot be copied ({cause(error)}). harden needs copy.deepcopy to work on it."
        ) from error


def _trainable(model: Model) -> nn.Module:
    """Layers that the user froze stay so, unless all are, as in a model that was loaded for inference."""
    with torch.inference_mode(False):
        module = _copy(model).float()
        return module if any(each.requires_grad for each in module.parameters()) else module.requires_grad_()
