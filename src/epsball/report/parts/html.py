"""Filling in the templates. Users' text is escaped, and a page needs no network and runs no script."""

import base64
import math
import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from epsball.report.parts import phrases


@cache  # it keeps the templates, which take longer to compile than to fill in
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader("epsball.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(
        percent=phrases.percent,
        number=phrases.number,
        counted=phrases.counted,
        duration=phrases.duration,
        whole="{:,}".format,
        base64=lambda data: base64.b64encode(data).decode(),
        size=size,
        name=pass_context(lambda context, number: context["names"](number)),
    )
    return made


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(values)


@pass_context
def size(context: Context, distance: float | None) -> str:
    if distance is None or math.isnan(distance):
        return "–"
    return phrases.size(context["setup"], distance) if math.isfinite(distance) else "not found"


def scoped_css() -> str:
    """The report's styles for someone else's page, nested so that they reach only what is in `.epsball`."""
    css = files("epsball.report").joinpath("templates/report.css").read_text(encoding="utf-8")
    return ".epsball {\n" + re.sub(r"(?m)^(:root|body) ", "& ", css) + "}\n"
