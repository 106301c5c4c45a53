"""The program: every command under one name."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import epsball
from epsball.cli.commands import compare, demo, harden, privacy, search, serve, substitutes, verify
from epsball.cli.options.groups import grouped
from epsball.cli.status import exiting

COMMANDS = {
    "Start here": (demo.demo, serve.serve),
    "Can it be fooled?": (search.audit, search.attack, substitutes.transfer, privacy.chain),
    "What does it give away?": (privacy.membership, substitutes.extract),
    "Afterwards": (verify.verify, harden.harden, compare.compare),
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 done, 1 a gate or a check failed, 2 bad input, 3 incomplete or crashed.",
)
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(grouped(exiting(command)))


def main(words: Sequence[str] | None = None) -> None:
    """Runs the command line `words`, by default the process's own, and exits."""
    words = list(sys.argv[1:] if words is None else words)
    app(words, prog_name="epsball", obj=list(words))


def show_version(asked: bool) -> None:
    if asked:
        print(f"epsball {epsball.__version__}")
        raise typer.Exit


@app.callback()
def about(
    version: Annotated[
        bool,
        typer.Option("--version", callback=show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """How easily is your classifier fooled? Start with: epsball demo"""
