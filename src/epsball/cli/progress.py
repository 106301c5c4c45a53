"""Progress on standard error: a bar on a terminal, a line now and then in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from epsball.cli.terminal import say
from epsball.core.result import Progress
from epsball.report.phrases import counted

Watcher = Callable[[Progress], None]
QUIET_SECONDS = 10


def counts(event: Progress) -> str:
    return f"{event.broken:,} broken, {event.passes:,} passes" if event.passes else ""


def lines(clock: Callable[[], float] = time.monotonic) -> Watcher:
    last = clock()

    def show(event: Progress) -> None:
        nonlocal last
        if event.stage == "start":
            say(
                "Starting" + ("." if event.total is None else f" on {counted(event.total, 'input')}."),
                err=True,
            )
        elif clock() - last >= QUIET_SECONDS:
            last = clock()
            done = f"{event.done / event.total:.0%}" if event.total else f"{event.done:,.0f} inputs"
            say(", ".join(filter(None, [f"{event.stage}: {done} done", counts(event)])), err=True)

    return show


@contextmanager
def watching() -> Iterator[Watcher]:
    console = Console(stderr=True)
    if not console.is_interactive:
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
