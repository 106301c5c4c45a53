"""The parts of the page that are HTML. Pictures and downloads are in the page itself, not files."""

from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader
from torch import Tensor

from epsball.report.parts import html, phrases, pictures
from epsball.report.search import tallies
from epsball.report.search.page import gallery, landscape
from epsball.report.search.page.report import context
from epsball.report.search.result import Result
from epsball.web.station import ORIGINAL, Opinion, Picture, Station
from epsball.web.uploads import MOST_BYTES

THUMBNAILS = 12


@cache
def environment() -> Environment:
    loaders = [PackageLoader("epsball.web"), PackageLoader("epsball.report")]
    return html.environment().overlay(loader=ChoiceLoader(loaders))


def render(template: str, **values: Any) -> str:
    return f'<div class="epsball">{environment().get_template(template).render(values)}</div>'


def png(x: Tensor, side: int | None = None) -> bytes:
    return pictures.png(x.movedim(0, -1).numpy(), side)


def class_names(station: Station, count: int) -> list[str]:
    names = station.model.card.classes or ()
    return [*names, *map(str, range(len(names), count))]


def picker(station: Station, chosen: Picture | None) -> str:
    shown = [(png(each.x, 112), each.name, each is chosen) for each in station.pictures[:THUMBNAILS]]
    return render("picker.html", shown=shown, most=MOST_BYTES)


def notice(text: str) -> str:
    return render("notice.html", text=text, bad=False)


def problem(error: Exception) -> str:
    return render("notice.html", text=str(error), bad=True)


def waiting(station: Station, picture: Picture, opinion: Opinion) -> str:
    """A picture that is not yet attacked."""
    names = class_names(station, opinion.classes)
    ranking = [(names[number].split(", ")[0], share) for number, share in opinion.ranking]
    return render("waiting.html", picture=picture, png=png(picture.x), ranking=ranking)


def outcome(result: Result, picture: Picture, stopped: str | None) -> str:
    shown = gallery.exhibits(result)
    return render(
        "outcome.html",
        **context(result),
        exhibit=shown[0] if shown else None,
        broken=bool(tallies.broken(result)[0]),
        stopped=stopped,
        picture=picture,
        original=png(picture.x),
        example=png(result.x[0]),
        original_name=ORIGINAL,
        example_name=pictures.picture_names(result).get(0, "example.png").removeprefix("0_"),
        norm=phrases.NORMS[result.setup.norm],
    )


def why(result: Result) -> str:
    drawn = landscape.why(result, result.landscape)
    return "" if drawn is None else render("reasons.html", why=drawn)
