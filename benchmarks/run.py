"""epsball beside its peers, in one process. Each `bench_NAME.py` here is a suite with a `run(zoo, only)`."""

import argparse
import importlib
import platform
from pathlib import Path

import torch
from harness import Zoo

SUITES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--zoo", type=Path, required=True, help="a folder with models.py and data/")
    parser.add_argument("--only", default="", help="run the rows whose name contains this")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}; choose from {', '.join(SUITES)}")
    if not (options.zoo / "models.py").is_file():
        parser.error(
            f"{options.zoo} has no models.py; give the zoo's folder with --zoo, or make bench ZOO=..."
        )
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {platform.machine()}")
    zoo = Zoo(options.zoo)
    for suite in options.suites or SUITES:
        importlib.import_module(f"bench_{suite}").run(zoo, options.only)


if __name__ == "__main__":
    main()
