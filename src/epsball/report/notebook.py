"""A result as a piece of someone else's page: a notebook's, or the playground's."""

import re
from importlib.resources import files

from epsball.report import words
from epsball.report.gallery import exhibits
from epsball.report.landscape import why
from epsball.report.page import pages, tiles
from epsball.report.result import Result

SHOWN = 4


def scoped_css() -> str:
    """The report's styles, nested so that they reach only what is inside `.epsball`."""
    css = files("epsball.report").joinpath("templates/report.css").read_text(encoding="utf-8")
    return ".epsball {\n" + re.sub(r"(?m)^(:root|body) ", "& ", css) + "}\n"


def display(result: Result) -> str:
    return (
        pages(result)
        .get_template("notebook.html")
        .render(
            css=scoped_css(),
            result=result,
            setup=result.setup,
            words=words,
            tiles=tiles(result),
            gallery=exhibits(result)[:SHOWN],
            why=why(result, result.landscape),
        )
    )
