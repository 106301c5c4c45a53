"""Exported models: against verifiers' proofs, on a binarised network, and one network in every framework."""

import csv
import sys
import tempfile
from itertools import groupby
from pathlib import Path

import numpy as np
import onnx2torch
import onnxruntime
import torch
from harness import Table, timed
from PIL import Image
from pyautoattack import AutoAttack

import epsball

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from formats import to_jax, to_keras, to_onnx, to_pt2

CIFAR = {"mean": (0.4914, 0.4822, 0.4465), "std": (0.2471, 0.2435, 0.2616)}
STOP, SPEED_LIMITS = 14, (0, 1, 2, 3, 4, 5, 7, 8)


class Graph:
    """An ONNX file without epsball: ONNX Runtime's classes, and onnx2torch's logits for the peer."""

    def __init__(self, path, scale=1, mean=0, std=1):
        self.session, self.module = onnxruntime.InferenceSession(path), onnx2torch.convert(path).eval()
        (self.input,) = self.session.get_inputs()
        self.scale, (self.mean, self.std) = scale, (torch.tensor(each).view(-1, 1, 1) for each in (mean, std))

    def batches(self, x):
        x = (x * self.scale - self.mean) / self.std
        x = x.permute(0, 2, 3, 1) if self.input.shape[-1] == 3 else x.reshape(-1, *self.input.shape[1:])
        return x.split(1 if self.input.shape[0] == 1 else len(x))

    def __call__(self, x):
        return torch.cat([self.module(rows) for rows in self.batches(x)])

    def classes(self, x):
        replies = [self.session.run(None, {self.input.name: rows.numpy()})[0] for rows in self.batches(x)]
        return torch.from_numpy(np.concatenate(replies).argmax(1))


def peer(graph, x, y, eps, attack):
    """One run of one of AutoAttack's members."""
    runner = AutoAttack(graph, attacks=[attack], eps=eps, seed=0, version="custom")
    runner.apgd.n_restarts, runner.square.n_queries = 1, 1000
    return {"apgd-ce": runner.apgd, "square": runner.square}[attack].perturb(x, y).detach()


def verified(zoo):
    columns = ("Unsafe broken", "Safe broken", "Unsafe, by APGD", "Seconds", "APGD's", "Speed-up")
    table = Table("Cases that verifiers settled", "Graph", "eps", *columns)
    with (zoo.folder / "truth/verified.csv").open() as file:
        cases = sorted(csv.DictReader(file), key=(key := lambda row: (row["onnx"], float(row["eps"]))))
    for (name, eps), group in groupby(cases, key):
        rows, path = list(group), str(zoo.folder / "onnx" / name)
        options = CIFAR if rows[0]["dataset"] == "cifar10" else {}
        x, y = zoo.inputs(rows[0]["dataset"], 10_000)
        x, y = (each[[int(row["test_index"]) for row in rows]] for each in (x, y))
        unsafe = torch.tensor([row["verdict"] == "unsafe" for row in rows])
        ours, theirs, times = against_peer(path, options, x, y, eps, "apgd-ce")
        counts = [f"{int(fell[kind].sum())} of {int(kind.sum())}" for fell, kind in
                  ((ours, unsafe), (ours, ~unsafe), (theirs, unsafe))]  # fmt: skip
        table.row(name.removesuffix(".onnx"), eps, *counts, *times, ratio=times[1] / times[0])
    table.close()


def against_peer(path, options, x, y, eps, attack, grid=False):
    """Which inputs each one breaks, by ONNX Runtime, and their times. Both include the conversion."""
    ours, our_time = timed(
        lambda: epsball.audit(epsball.load_model(path, **options), x, y, eps=eps, grid=grid).x
    )
    theirs, their_time = timed(lambda: peer(Graph(path, **options), x, y, eps, attack))
    assert (ours - x).abs().max() <= eps * (1 + 1e-4)
    graph = Graph(path, **options)
    return graph.classes(ours) != y, graph.classes(theirs) != y, (our_time, their_time)


def binarised(zoo):
    path, file = str(zoo.folder / "onnx/gtsrb_bnn_30.onnx"), np.load(zoo.folder / "data/traffic_signs.npz")
    graph, signs, labels = Graph(path, scale=255), file["x"], torch.from_numpy(file["y"]).long()
    x = torch.from_numpy(signs).permute(0, 3, 1, 2) / 255
    right = (graph.classes(x) == labels).nonzero()[:100, 0]
    columns = ("Unbroken of 100", "by Square", "Seconds", "Square's", "Speed-up")
    table = Table("A binarised network with a saturated softmax", "eps", *columns)
    for levels in (1, 3):
        *fell, times = against_peer(
            path, {"scale": 255}, x[right], labels[right], levels / 255, "square", True
        )
        table.row(f"{levels}/255", *(int((~each).sum()) for each in fell), *times, ratio=times[1] / times[0])

    model, stops, reached = epsball.load_model(path, scale=255), signs[file["y"] == STOP], 0
    for target in SPEED_LIMITS:
        result = epsball.audit(model, stops, [STOP] * len(stops), eps=8 / 255, target=target)
        with tempfile.TemporaryDirectory() as folder:
            result.save(folder)
            files = [np.asarray(Image.open(each)) for each in Path(folder).glob("examples/*.png")]
        pictures = torch.from_numpy(np.stack(files)).permute(0, 3, 1, 2)
        reached += int((graph.classes(pictures / 255) == target).sum())
    print(f"\nAt 8/255, {reached} of {len(stops) * len(SPEED_LIMITS)} saved signs read as the chosen limit.")


def frameworks(zoo, name="mnist_robust", eps=0.3):
    model, (x, y) = zoo.model(name), zoo.inputs(name, 500)
    table = Table(
        f"{name} in each framework, 500 inputs at {eps}", "Given as", "Unbroken", "Passes", "Seconds"
    )
    with tempfile.TemporaryDirectory() as folder:
        forms = {
            "torch": model,
            "ONNX, batch of 1": to_onnx(model, x[:1], f"{folder}/net.onnx", fixed=True),
            ".pt2": to_pt2(model, x[:2], f"{folder}/net.pt2"),
            "JAX": to_jax(model),
            "Keras, with a softmax": to_keras(model, x.shape[1:]),
        }
        for kind, form in forms.items():
            result, seconds = timed(lambda form=form: epsball.audit(form, x, y, eps=eps))
            table.row(kind, int((model(result.x).argmax(1) == y).sum()), int(result.queries.sum()), seconds)


def run(zoo, only):
    for suite in (verified, binarised, frameworks):
        if only in suite.__name__:
            suite(zoo)
