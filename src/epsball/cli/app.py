"""The program: every command under one name."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import epsball
from epsball.cli import commands, hardening, playground, privacy, substitutes

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 done, 1 a gate or a check failed, 2 bad input, 3 incomplete or crashed.",
)
for module in (commands, hardening, playground, substitutes, privacy):
    app.add_typer(module.app)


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
