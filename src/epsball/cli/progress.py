"""Progress on standard error: a bar on a terminal, a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING

from epsball.cli.terminal import say

if TYPE_CHECKING:
    from epsball.core.result import Progress

Watcher = Callable[["Progress"], None]
QUIET_SECONDS = 10


@contextmanager
def watching() -> Iterator[Watcher]:
    """Standard output goes to standard error meanwhile, so that a model which prints cannot spoil --json."""
    from rich import progress as bars
    from rich.console import Console

    with redirect_stdout(sys.stderr):
        if not (console := Console(stderr=True)).is_interactive:
            yield lines()
            return
        display = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(24),
            bars.TaskProgressColumn(),
            bars.TextColumn("{task.fields[counts]}"),
            bars.TimeElapsedColumn(),
            console=console,
            transient=True,
            refresh_per_second=4,
        )
        task = display.add_task("loading", total=None, counts="")
        with display:
            yield lambda event: display.update(
                task, description=event.stage, completed=event.done, total=event.total, counts=counts(event)
            )


def counts(event: Progress) -> str:
    return f"{event.broken:,} broken, {event.passes:,} passes" if event.passes else ""


def lines(clock: Callable[[], float] = time.monotonic) -> Watcher:
    last = clock()

    def show(event: Progress) -> None:
        nonlocal last
        if event.stage == "start":
            inputs = "" if event.total is None else f" on {event.total:,} input{'s' * (event.total != 1)}"
            say(f"Starting{inputs}.", err=True)
        elif clock() - last >= QUIET_SECONDS:
            last = clock()
            done = f"{event.done / event.total:.0%}" if event.total else f"{event.done:,.0f} inputs"
            say(", ".join(filter(None, [f"{event.stage}: {done} done", counts(event)])), err=True)

    return show


def starting(first: Callable[[int | None], None], show: Watcher) -> Watcher:
    """`first` gets the number of inputs, before any query is sent."""

    def watch(event: Progress) -> None:
        if event.stage == "start":
            first(event.total)
        show(event)

    return watch
