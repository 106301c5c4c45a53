"""What every suite shares: the zoo, the clock, an outside check of examples, and the table."""

import importlib.util
import math
import statistics
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import smooth_models
import torch

ORDERS = {"linf": math.inf, "l2": 2, "l1": 1, "l0": 0}


class Zoo:
    """A folder with `models.py` and `data/`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        spec = importlib.util.spec_from_file_location("zoo", self.folder / "models.py")
        self.models = sys.modules["zoo"] = importlib.util.module_from_spec(spec)
        sys.dont_write_bytecode = True
        spec.loader.exec_module(self.models)

    def model(self, name, device="cpu"):
        if name in smooth_models.ARCHITECTURES:
            return smooth_models.trained(name, self.folder, device)
        return getattr(self.models, name)().to(device)

    def inputs(self, model, count, start=0):
        """Test inputs for the named model, as floats, and their labels."""
        file = np.load(self.folder / f"data/{'mnist' if 'mnist' in model else 'cifar10'}_test.npz")
        rows = slice(start, start + count)
        return torch.from_numpy(file["x"][rows]).float() / 255, torch.from_numpy(file["y"][rows]).long()


def adversarial_library():
    sys.modules.setdefault("visdom", Mock())  # it imports this for live plots alone
    return importlib.import_module("adv_lib.attacks")


def timed(work, repeats=1):
    """The result, and the shortest of `repeats` wall times."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return result, min(times)


@torch.no_grad()
def distances(model, x, y, examples, norm):
    """Per input that the model gets right, its example's distance; infinite where that does not fool."""
    examples = torch.as_tensor(examples).float()
    size = (examples.double() - x.double()).flatten(1).norm(p=ORDERS[norm], dim=1)
    return size.masked_fill(model(examples).argmax(1) == y, math.inf)[model(x).argmax(1) == y]


def unbroken(model, x, y, examples, norm, eps):
    return int((distances(model, x, y, examples, norm) > eps * (1 + 1e-4)).sum())


class Table:
    """Prints Markdown a row at a time, so that a long suite shows its progress."""

    def __init__(self, title, *columns):
        self.ratios = []
        print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)

    def row(self, *cells, ratio=None):
        """`ratio`, the peer's time over epsball's, is the last column."""
        texts = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
        if ratio is not None:
            self.ratios.append(ratio)
            texts.append(f"{ratio:.1f}x" if ratio >= 10 else f"{ratio:.2f}x")
        print(f"| {' | '.join(texts)} |", flush=True)

    def close(self):
        if self.ratios:
            print(f"\nGeometric mean: {statistics.geometric_mean(self.ratios):.2f}x", flush=True)
