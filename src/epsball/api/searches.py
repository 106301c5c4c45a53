"""`audit`, `attack` and `verify`."""

from dataclasses import asdict, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, get_args

from epsball.api.keywords import check_keywords
from epsball.attacks.settings import configured, method_name
from epsball.cluster.shares import job_for
from epsball.core.errors import Incomplete, InputError, Interrupted
from epsball.core.options import Options, check_choice, whole_number
from epsball.core.protocols import Access, Stop
from epsball.core.result import Outcome
from epsball.data import open_data
from epsball.data.tables import is_unscaled
from epsball.engine.closing.recheck import Check, recheck
from epsball.engine.job import Job
from epsball.engine.searching.search import Method
from epsball.models.load import load_as_recorded, load_model
from epsball.report.search.files.consistency import disagreements
from epsball.report.search.files.reading import load
from epsball.report.search.result import Result
from epsball.scheduler import autoattack
from epsball.scheduler.plan import EFFORTS, plan

SHARED = {field.name for field in fields(Options)} | {
    "device",
    "limit",
    "rows",
    "only",
    "label",
    "constraints",
    "threshold",
}


def audit(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    eps: float | str | None = None,
    norm: str = "linf",
    effort: str = "standard",
    **options: Any,
) -> Result:
    """How easily is `model` fooled on `x`? There is nothing to tune.

    With `eps`, look for any example within that radius, and report the robust accuracy. Without it,
    look for each input's smallest perturbation. Without `y`, the model's own predictions are the labels.

    Args:
        model: A torch module, an estimator, a function to scores or labels, or anything `load_model` takes.
        x: Tensors, arrays, a `Dataset`, a `DataLoader`, a data frame or a path. uint8 rows are 8-bit images.
        y: Class numbers or names.
        eps: On the 0 to 1 scale for 8-bit data, and in the data's own units for other arrays, and in units of
            each column's typical range for a table.
        norm: "linf", "l2", "l1", "l0" or "l0-pixels".
        effort: "quick", "standard" or "thorough".
        **options: `target`, `access`, `queries`, `bounds`, `grid`, `seed`, `limit`, `rows`, `device`,
            `precision`, `batch_size`, `progress` and `low_accuracy`; `mask`, `only`, `checkpoint` and
            `resume`; for tables `label`, `constraints` and `threshold`. See docs/python.md.
    """
    check_choice("effort", effort, EFFORTS)
    check_keywords("audit", options, SHARED)
    shared = _options(eps, norm, options)
    opened, source = _open(model, x, y, shared, options)
    # Workers get the plan too, so it holds neither the data nor the progress bar.
    asked, described = replace(shared, progress=None), source.described()
    job = job_for(opened, source, shared, lambda access: plan(access, asked, effort, opened, described))
    return _finish(job, job="audit", method=None, settings={}, effort=effort)


def attack(
    model: Any,
    x: Any,
    y: Any = None,
    *,
    method: str,
    eps: float | str | None = None,
    norm: str | None = None,
    stop: Stop | None = None,
    **options: Any,
) -> Result:
    """Run one named method. The other arguments are those of `audit`.

    Args:
        method: Such as "fgsm", "pgd", "apgd", "cw", "square" or "autoattack"; see docs/methods.md.
        norm: By default the method's own, or "linf" where it has several.
        stop: At the "first" success, at the "smallest", or after every step with the "strongest" point,
            fooled or not. One-step methods default to "strongest", and others without `eps` to "smallest".
        **options: Those of `audit`, `restarts`, and the method's own settings, such as `steps`.
    """
    name = method_name(method, (autoattack.NAME,))
    settings = {key: value for key, value in options.items() if key not in SHARED and value is not None}
    if name == autoattack.NAME:
        shared = autoattack.standard(_options(eps, norm or "linf", options), stop, settings)
        job = job_for(*_open(model, x, y, shared, options), shared, autoattack.AutoAttack)
        return _finish(job, job="attack", method=name, settings={}, effort=None)
    restarts = whole_number("restarts", settings.pop("restarts", 1), 1)
    chosen: Any = configured(name, settings)
    shared = _options(eps, norm or chosen.norms[0], options)
    if shared.norm not in chosen.norms:
        raise InputError(f"{name} works under {' and '.join(chosen.norms)}, not under {shared.norm}.")
    if shared.eps is None and chosen.needs_radius:
        raise InputError(
            f"{name} needs a radius, such as eps=8/255. An audit without one finds the smallest change."
        )
    if shared.target is not None and not chosen.can_target:
        raise InputError(f"{name} has no targeted form. Leave out the target, or choose another method.")
    brief = chosen.horizon == 1 and not chosen.minimises
    rule: Stop = stop or ("strongest" if brief else "smallest" if shared.eps is None else "first")
    check_choice("stop", rule, get_args(Stop))
    if rule == "strongest" and (chosen.minimises or chosen.access == "labels"):
        raise InputError(
            f"{name} seeks the smallest change, not the highest loss. Stop at 'first' or 'smallest'."
        )
    if chosen.access != "gradients":
        shared.access = shared.access or chosen.access

    def single(access: Access) -> Method:
        return Method(name, chosen, restarts, rule, access)

    job = job_for(*_open(model, x, y, shared, options), shared, single, brief)
    return _finish(
        job, job="attack", method=name, settings=asdict(chosen) | {"restarts": restarts}, effort=None
    )


def verify(result: Outcome | str | PathLike[str], model: Any, x: Any, y: Any = None, **loading: Any) -> Check:
    """Check a result's claims against the model and the data, trusting nothing but its examples.

    `loading` is passed to `load_model`. By default the model gets the preprocessing that the result records.
    """
    saved = result if isinstance(result, Outcome) else load(result)
    opened = load_as_recorded(model, saved.card, **loading)
    table = None if saved.records is None else saved.records.table
    as_table: dict[str, Any] = (
        {} if table is None else {"label": table.label, "constraints": table.constraints, "model": opened}
    )
    source = open_data(x, y, card=opened.card, rows=saved.samples.row.tolist(), **as_table)
    check = recheck(saved, opened, source)
    if not isinstance(result, Outcome):
        check.problems += disagreements(Path(result), saved)
    return check


def _options(eps: Any, norm: str, given: dict[str, Any]) -> Options:
    names = {field.name for field in fields(Options)}
    return Options(
        eps, norm, **{key: value for key, value in given.items() if key in names and value is not None}
    )


def _open(model: Any, x: Any, y: Any, options: Options, given: dict[str, Any]) -> tuple[Any, Any]:
    opened = load_model(model, device=given.get("device"), threshold=given.get("threshold"))
    selection = {key: given.get(key) for key in ("limit", "rows", "only", "label", "constraints")}
    if selection["constraints"] is None and options.bounds is None and is_unscaled(opened, x):
        selection["constraints"] = {}
    return opened, open_data(x, y, card=opened.card, seed=options.seed, model=opened, **selection)


def _finish(running: Job, **question: Any) -> Result:
    try:
        return Result(**vars(running.run(**question)))
    except (Interrupted, Incomplete) as error:
        if error.result is not None:
            error.result = Result(**vars(error.result))
        raise
