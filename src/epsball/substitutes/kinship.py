"""Opening a ready substitute, and refusing one that cannot stand in for the target."""

from dataclasses import replace

from epsball.core.errors import InputError, ModelError
from epsball.core.model import Card, Model
from epsball.core.options import Options
from epsball.core.source import Batch, Source
from epsball.engine.opening.subject import Subject
from epsball.substitutes.panel import Ready

MEND = "Give a substitute with the same classes in the same order, or train one with --seeds or --pool."


def opened(model: Model, target: Card, options: Options, first: Batch, source: Source, passes: int) -> Ready:
    check_names(model.card, target)
    own = replace(options, access=None, queries=None, target=None, mask=None, batch_size=None)
    try:
        subject = None
        if model.access == "gradients":
            subject = Subject(model, model.card, own, first, None, False, source)
    except ModelError as error:
        raise InputError(f"The substitute {model.card.name} cannot take these inputs. {error}") from error
    if subject is None or subject.access != "gradients":
        raise InputError(
            f"The substitute {model.card.name} gives no gradients to follow. Make a copy of it with "
            "`epsball extract`, and give that."
        )
    ready = Ready(subject, passes)
    if target.classes:
        check_count(ready, len(target.classes), exact=True)
    elif first.y is not None:
        check_count(ready, int(first.y.max()) + 1, exact=False)
    return ready


def check_count(ready: Ready, classes: int, exact: bool) -> None:
    """Labels alone show only that the target has so many classes or more, so `exact` is false."""
    own = ready.meter.reader.classes
    if own < classes or (exact and own != classes):
        least = "" if exact else "at least "
        raise InputError(
            f"The substitute {ready.name} has {own} classes, and the target {least}{classes}. {MEND}"
        )


def check_names(own: Card, target: Card) -> None:
    """Publishers spell the same classes in different ways, so names need only mostly match."""
    lists = (
        (own.class_ids, target.class_ids)
        if own.class_ids and target.class_ids
        else (own.classes, target.classes)
    )
    mine, theirs = ([name.split(",")[0].strip().casefold() for name in each or ()] for each in lists)
    if len(mine) != len(theirs) or mine == theirs:
        return
    differing = [at for at, name in enumerate(mine) if name != theirs[at]]
    named = not any(all(name.isdecimal() for name in each) for each in (mine, theirs))
    if sorted(mine) == sorted(theirs) or (named and len(differing) > len(mine) / 2):
        at = differing[0]
        raise InputError(
            f"The substitute {own.name} has other classes than the target: its class {at} is {mine[at]!r}, "
            f"not {theirs[at]!r}. {MEND}"
        )
