"""Each job on one input, a usual number and ten times that, on models that nothing was tuned to.

A row stands beside Foolbox where that has the method, and otherwise beside the bare cost of its passes.
"""

import time
import warnings
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest.mock import patch

import foolbox
import torch
import unseen
import width_training
from harness import Table, timed

import epsball
from epsball.engine.meter import Meter

USUAL, INPUTS = 10, 640
JOBS = {  # whether it takes the radius, epsball's call, and the peer's attack
    "audit": (True, epsball.audit, None),
    "smallest": (False, partial(epsball.audit, norm="l2", effort="quick"), None),
    "scores": (True, partial(epsball.audit, access="scores", queries=200), None),
    "labels": (False, partial(epsball.audit, norm="l2", access="labels", queries=200), None),
    "fgsm": (True, partial(epsball.attack, method="fgsm"), foolbox.attacks.FGSM()),
    "pgd": (True, partial(epsball.attack, method="pgd"), foolbox.attacks.LinfPGD(rel_stepsize=2.5 / 40)),
    "ddn": (False, partial(epsball.attack, method="ddn", steps=40), foolbox.attacks.DDNAttack(steps=40)),
}


@contextmanager
def model_clock():
    """A list whose one entry is the time spent in the model's forward and backward passes."""
    total = [0.0]

    def clocked(method):
        def call(*arguments, **keywords):
            start = time.perf_counter()
            try:
                return method(*arguments, **keywords)
            finally:
                total[0] += time.perf_counter() - start

        return call

    with ExitStack() as stack:
        for name in ("call", "differentiate"):
            stack.enter_context(patch.object(Meter, name, clocked(getattr(Meter, name))))
        yield total


def bare(model, x, forward, backward):
    """The seconds that these passes take on the model as it is, in batches like `x`."""

    def both():
        point = x.clone().requires_grad_()
        torch.autograd.grad(model(point).sum(), point)

    there, there_and_back = timed(partial(model, x), 3)[1], timed(both, 3)[1]
    return ((forward - backward) * there + backward * there_and_back) / len(x)


def search_row(table, name, job, model, x, y, eps):
    fixed, ours, peer = JOBS[job]
    repeats = 5 if job == "fgsm" else 1 if len(x) > USUAL else 2  # the first call of a shape compiles it
    with model_clock() as inside:
        start = time.perf_counter()
        result, seconds = timed(partial(ours, model, x, y, eps=eps if fixed else None), repeats)
        own = 1 - inside[0] / (time.perf_counter() - start)
    if peer is None:
        beside, theirs = "bare passes", bare(model, x[:64], result.cost.forward, result.cost.backward)
    else:
        wrapped = foolbox.PyTorchModel(model, bounds=(0, 1))
        beside, theirs = (
            "Foolbox",
            timed(partial(peer, wrapped, x, y, epsilons=eps if fixed else None), repeats)[1],
        )
    table.row(name, job, len(x), seconds, f"{own:.0%}", beside, theirs, ratio=theirs / seconds)


def search_rows(table, name, model, x, y, eps, only):
    for job in JOBS:
        for count in (1, USUAL, 10 * USUAL) if only in f"{name} {job}" else ():
            search_row(table, name, job, model, x[:count], y[:count], eps)


def run(zoo, only):
    warnings.simplefilter("ignore")
    cases = {name: partial(unseen.case, name, INPUTS) for name in unseen.BUILDERS}
    cases["cifar_plain"] = lambda: (
        zoo.model("cifar_plain").requires_grad_(False),
        *zoo.inputs("cifar", INPUTS),
    )
    columns = "Seconds", "Outside the model", "Beside", "Its seconds", "Speed-up"
    table = Table("Width", "Model", "Job", "Inputs", *columns)
    for name, make in cases.items():
        if not any(
            only in f"{name} {job}" for job in (*JOBS, *(each.__name__ for each in width_training.JOBS))
        ):
            continue
        model, x, y = make()
        # A radius at which about half of the inputs hold; the first input is one of those.
        near = epsball.attack(model, x[:USUAL], y[:USUAL], method="deepfool", norm="linf")
        order = torch.cat([near.distance.argsort(descending=True), torch.arange(USUAL, len(x))])
        for rows in (search_rows, width_training.rows):
            rows(table, name, model, x[order], y[order], 0.9 * near.median_distance, only)
    table.close()
