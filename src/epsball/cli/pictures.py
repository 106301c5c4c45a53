"""The pictures of why attacks work, as an extra that never costs a finished run its report."""

from typing import Any

from epsball.api.explaining import explain
from epsball.cli.terminal import say
from epsball.core.errors import InputError
from epsball.report.result import Result


def add_pictures(result: Result, model: Any, data: Any, asked: bool) -> Result:
    try:
        explain(result, model, data, only_if_cheap=not asked)
    except (InputError, KeyboardInterrupt) as error:
        why = str(error) or "Interrupted."
        say(f"Warning: the report has no pictures of why attacks work. {why}", err=True, colour="yellow")
    return result
