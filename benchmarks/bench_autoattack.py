"""`method="autoattack"` beside pyautoattack's standard version, on few inputs, since that one is slow."""

import logging
from functools import partial

from harness import Table, timed, unbroken
from pyautoattack import AutoAttack

import epsball

CASES = (  # model, norm, radius, inputs
    ("mnist_robust", "linf", 0.3, 100),
    ("cifar_robust2", "linf", 2 / 255, 32),
    ("cifar_robust2", "l2", 0.3, 32),
)


def run(zoo, only):
    logging.getLogger("auto-attack").setLevel(logging.ERROR)
    columns = "inputs", "not broken", "by pyautoattack", "seconds", "pyautoattack's", "speed-up"
    table = Table("AutoAttack", "model and norm", *columns)
    for name, norm, eps, count in CASES:
        if only not in (row := f"{name} {norm}"):
            continue
        model, (x, y) = zoo.model(name).requires_grad_(False), zoo.inputs(name, count)
        result, seconds = timed(partial(epsball.attack, model, x, y, method="autoattack", norm=norm, eps=eps))
        peer = AutoAttack(model, norm=norm.capitalize(), eps=eps, seed=0)
        (examples, _), theirs = timed(partial(peer.run_standard_evaluation, x, y))
        left = [unbroken(model, x, y, each, norm, eps) for each in (result.x, examples)]
        table.row(row, count, *left, seconds, theirs, ratio=theirs / seconds)
    table.close()
