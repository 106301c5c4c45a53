"""The audit beside AutoAttack: inputs left unbroken, and wall time with all set-up included."""

from harness import Table, timed, unbroken
from pyautoattack import AutoAttack

import epsball

COLUMNS = ("Unbroken", "by AutoAttack", "Seconds", "AutoAttack's", "Speed-up")
CASES = [
    ("mnist_certified", 500, "linf", 0.1),
    ("mnist_robust", 500, "linf", 0.3),
    ("mnist_robust", 300, "l2", 2.0),
    ("mnist_silu_wrn", 100, "linf", 0.22),
    ("mnist_vit", 100, "linf", 0.22),
    ("cifar_robust2", 500, "linf", 2 / 255),
    ("cifar_robust8", 500, "linf", 8 / 255),
    ("cifar_plain", 200, "linf", 1 / 255),
]


def compare(model, x, y, norm, eps):
    ours, our_time = timed(lambda: epsball.audit(model, x, y, eps=eps, norm=norm))
    peer = AutoAttack(model, norm=norm.capitalize(), eps=eps, seed=0, device=x.device)
    batch = {} if x.is_cpu else {"batch_size": len(x)}  # its default of 250 would leave a GPU idle
    (theirs, _), their_time = timed(lambda: peer.run_standard_evaluation(x, y, **batch))
    left = [unbroken(model, x, y, examples, norm, eps) for examples in (ours.x, theirs)]
    return *left, our_time, their_time


def run(zoo, only):
    table = Table("Audit at a fixed radius", "Model", "Inputs", "Threat", *COLUMNS)
    for name, count, norm, eps in CASES:
        if only in f"{name} {norm}":
            # Frozen weights spare AutoAttack the weight gradients that it would otherwise compute.
            cells = compare(zoo.model(name).requires_grad_(False), *zoo.inputs(name, count), norm, eps)
            table.row(name, count, f"{norm} {eps:.3g}", *cells, ratio=cells[3] / cells[2])
    table.close()
