"""The command line. Nothing here imports torch until a command runs, so that `--help` is instant."""

from epsball.cli.app import main

__all__ = ["main"]
