"""The audit and the gradient steps beside their peers, on a GPU. Without one, this suite is left out."""

import bench_audit
import bench_steps
import torch
import torch.nn.functional as F
from harness import Table

import epsball

AUDITS = [
    ("mnist_robust", 2000, 0.3),
    ("cifar_robust8", 1000, 8 / 255),
    ("mnist_wrn", 500, 0.24),
    ("resnet18", 500, 0.25 / 255),
]
STEPS = [("cifar_plain", 1000, 1 / 255), ("resnet18", 256, 0.25 / 255)]


def case(zoo, name, count):
    """The model, the inputs and the labels, all on the GPU."""
    if name != "resnet18":
        return zoo.model(name, "cuda").requires_grad_(False), *(
            each.cuda() for each in zoo.inputs(name, count)
        )
    model, x, y = bench_steps.resnet18(zoo, None)
    # The zoo has few photos, so each comes again, zoomed a little further.
    zoomed = [
        F.interpolate(x[..., cut : 224 - cut, cut : 224 - cut], 224, mode="bilinear")
        for cut in range(count // len(x) + 1)
    ]
    return (
        model.cuda().requires_grad_(False),
        torch.cat(zoomed)[:count].cuda(),
        y.repeat(count)[:count].cuda(),
    )


def run(zoo, only):
    if not torch.cuda.is_available():
        return
    table = Table(f"Audit on {torch.cuda.get_device_name()}", "Model", "Inputs", "L∞", *bench_audit.COLUMNS)
    for name, count, eps in AUDITS:
        if only in f"{name} audit":
            model, x, y = case(zoo, name, count)
            epsball.attack(model, x[:2], y[:2], method="fgsm", eps=eps)  # CUDA's libraries load on first use
            cells = bench_audit.compare(model, x, y, "linf", eps)
            table.row(name, count, eps, *cells, ratio=cells[3] / cells[2])
    table.close()
    table = Table("Gradient steps", "Model", "Method", "Run with", *bench_steps.COLUMNS)
    for name, count, eps in STEPS:
        for method in ("bim", "pgd", "apgd"):
            if only in f"{name} {method}":
                bench_steps.iterated(table, name, *case(zoo, name, count), eps, method)
    table.close()
