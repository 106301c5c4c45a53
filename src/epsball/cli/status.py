"""Exit statuses. Only a finished run may end with 0 or 1, whatever the user's model does."""

import functools
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from enum import IntEnum
from typing import Any, NoReturn

from epsball.cli.startup import import_torch
from epsball.cli.terminal import say
from epsball.core.errors import Incomplete, InputError


class Status(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3


def exiting(command: Callable[..., Status]) -> Callable[..., None]:
    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        exit_after(lambda: command(**given))

    return wrapper


def exit_after(work: Callable[[], Status]) -> NoReturn:
    # A CI job that runs out of time gets SIGTERM, and deserves its partial result as much as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        import_torch()
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            status = work()
    except InputError as error:
        say(f"Error: {error}", err=True, colour="red")
        status = Status.BAD_INPUT
    except (KeyboardInterrupt, Incomplete) as error:
        say(f"{reason(error)} Nothing was saved.", err=True, colour="red")
        status = Status.INCOMPLETE
    except BaseException:  # SystemExit too: a model file that calls sys.exit(0) has not passed a gate
        traceback.print_exc()
        say("The run crashed before it was finished.", err=True, colour="red")
        status = Status.INCOMPLETE
    finally:
        signal.signal(signal.SIGTERM, before)
    sys.exit(int(status))


def show_warning(message: Warning | str, *where: object, **more: object) -> None:
    say(f"Warning: {message}", err=True, colour="yellow")


def reason(error: KeyboardInterrupt | Incomplete) -> str:
    return "Interrupted." if isinstance(error, KeyboardInterrupt) else f"Stopped: {error}"
