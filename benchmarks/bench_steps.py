"""FGSM, BIM, PGD and APGD beside each peer that has them, at the same steps and step size."""

from functools import partial

import foolbox
import torch
import torchattacks
from harness import Table, adversarial_library, timed, unbroken
from pyautoattack.autopgd_base import APGDAttack

import epsball
from epsball.attacks import METHODS
from epsball.data import open_data

COLUMNS = ("Fastest peer", "Unbroken", "by the peer", "Seconds", "The peer's", "Speed-up")
apgd = adversarial_library().apgd


def resnet18(zoo, count):
    """The model with its normalisation, and some of the zoo's photos."""
    model = epsball.load_model("timm:resnet18.a1_in1k")
    batches = list(open_data(zoo.folder / "data/photos", card=model.card, limit=count).batches())
    return model.module.eval(), torch.cat([b.x for b in batches]) / 255, torch.cat([b.y for b in batches])


def peers(method, model, x, y, eps, steps):
    if method == "apgd":
        return {
            "torchattacks": lambda: torchattacks.APGD(model, eps=eps, steps=steps)(x, y),
            "pyautoattack": lambda: APGDAttack(model, n_iter=steps, eps=eps, seed=0, device=x.device).perturb(
                x, y
            ),
            "adv-lib": lambda: apgd(model, x, y, eps, float("inf"), n_iter=steps, loss_function="ce"),
        }
    rate, random = min(1.0, 2.5 / steps), method == "pgd"
    theirs = (
        torchattacks.PGD(model, eps, eps * rate, steps, random)
        if steps > 1
        else torchattacks.FGSM(model, eps)
    )
    wrapped = foolbox.PyTorchModel(model, bounds=(0, 1))
    fool = foolbox.attacks.LinfPGD(rel_stepsize=rate, steps=steps, random_start=random)
    return {"torchattacks": lambda: theirs(x, y), "foolbox": lambda: fool(wrapped, x, y, epsilons=eps)[1]}


def fastest(calls, repeats):
    results = {name: timed(call, repeats) for name, call in calls.items()}
    name = min(results, key=lambda name: results[name][1])
    return name, *results[name]


def iterated(table, name, model, x, y, eps, method):
    if (name, method) == ("resnet18", "apgd") and x.is_cpu:  # each of three peers takes 100 steps
        x, y = x[:2], y[:2]
    ours = partial(epsball.attack, model, x, y, method=method, eps=eps)
    for call in (partial(ours, steps=2), *peers(method, model, x, y, eps, 2).values()):
        call()  # the first convolution of each shape compiles its kernel
    repeats = 3 if method == "bim" else 1
    peer, theirs, their_time = fastest(peers(method, model, x, y, eps, METHODS[method].steps), repeats)
    for mode, options in (
        ("defaults", {}),
        ("every step, float32", {"stop": "strongest", "precision": "float32"}),
    ):
        result, seconds = timed(partial(ours, **options), repeats)
        left = [unbroken(model, x, y, examples, "linf", eps) for examples in (result.x, theirs)]
        table.row(name, method, mode, peer, *left, seconds, their_time, ratio=their_time / seconds)


@torch.no_grad()
def checked(model, x, attack):
    """A peer's example, with the two verdicts that epsball's result includes."""
    with torch.enable_grad():
        example = attack()
    return model(x), model(example)


def one_image(table, name, model, x, y, eps):
    _, seconds = timed(lambda: epsball.attack(model, x, y, method="fgsm", eps=eps), 20)
    calls = peers("fgsm", model, x, y, eps, 1)
    judged = calls | {"torchattacks": partial(checked, model, x, calls["torchattacks"])}
    for what, each in (("the example alone", calls), ("whether it fools, too", judged)):
        peer, _, their_time = fastest(each, 20)
        table.row(name, what, peer, 1000 * seconds, 1000 * their_time, ratio=their_time / seconds)


def run(zoo, only):
    cases = {
        "cifar_plain": lambda: (zoo.model("cifar_plain"), *zoo.inputs("cifar_plain", 100), 1 / 255),
        "resnet18": lambda: (*resnet18(zoo, 8), 0.25 / 255),
    }
    cases = {name: make() for name, make in cases.items()}
    table = Table("Gradient steps", "Model", "Method", "Run with", *COLUMNS)
    for name, case in cases.items():
        for method in ("bim", "pgd", "apgd"):
            if only in f"{name} {method}":
                iterated(table, name, *case, method)
    table.close()
    table = Table(
        "FGSM on one image", "Model", "The peer gives", "Fastest peer", "ms", "The peer's", "Speed-up"
    )
    for name, (model, x, y, eps) in cases.items():
        if only in f"{name} fgsm":
            one_image(table, name, model, x[:1], y[:1], eps)
