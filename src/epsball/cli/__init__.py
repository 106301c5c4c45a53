"""The command line. Nothing here imports torch until a command runs, so that `--help` is instant."""

from epsball.cli.commands import main

__all__ = ["main"]
