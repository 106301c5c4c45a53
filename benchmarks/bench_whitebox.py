"""The named white-box methods beside the same methods in Foolbox and adversarial-library, at equal steps.

Each row holds epsball to the best of the peers: each input's least distance by any, and the fastest's time.
"""

import math
import warnings
from functools import partial

import foolbox
import numpy as np
import scipy.optimize
import torch
from foolbox import attacks as box
from harness import ORDERS, Table, adversarial_library, distances, timed

import epsball

adv = adversarial_library()

MODELS = {"mnist_plain": 10.0, "cifar_robust2": 6.0}  # with the radius for APGD-L1
INPUTS = 64
FEWER = {"lbfgs": 16, "cw": 32}  # where a peer would take minutes


def in_foolbox(attack):
    def run(model, x, y):
        wrapped = foolbox.PyTorchModel(model, bounds=(0, 1), device="cpu")
        return attack.run(wrapped, x, y).detach()

    return run


def scipy_lbfgs(model, x, y, steps, rounds):
    """Neither library has L-BFGS. This is the usual loop: one input at a time, bisecting the constant."""

    def objective(flat, image, label, constant):
        point = torch.from_numpy(flat).float().view_as(image).requires_grad_()
        logits = model(point[None])[0]
        wrong = logits[torch.arange(len(logits)) != label]
        value = (point - image).square().sum() + constant * (logits.logsumexp(0) - wrong.logsumexp(0))
        return value.item(), torch.autograd.grad(value, point)[0].flatten().double().numpy()

    examples, box_bounds = x.clone(), scipy.optimize.Bounds(0, 1)
    for example, image, label in zip(examples, x, y, strict=True):
        constant, low, high, least = 0.01, 0.0, math.inf, math.inf
        for _ in range(rounds):
            found = scipy.optimize.minimize(
                objective,
                image.flatten().numpy().astype(np.float64),
                (image, label, constant),
                method="L-BFGS-B",
                jac=True,
                bounds=box_bounds,
                options={"maxiter": steps, "maxfun": steps},
            )
            point = torch.from_numpy(found.x).float().view_as(image)
            fooled = model(point[None]).argmax() != label
            if fooled and (distance := (point - image).norm()) < least:
                example[:], least = point, distance
            low, high = (low, constant) if fooled else (constant, high)
            constant = (low + high) / 2 if high < math.inf else 10 * constant
    return examples


def cases(radius):
    """Method, norm, epsball's settings, and the peers with the same."""
    yield "lbfgs", "l2", {"steps": 50, "rounds": 12}, [partial(scipy_lbfgs, steps=50, rounds=12)]
    peers = [
        partial(adv.carlini_wagner_l2, max_iterations=200, binary_search_steps=9, learning_rate=0.05),
        in_foolbox(box.L2CarliniWagnerAttack(steps=200, binary_search_steps=9, stepsize=0.05)),
    ]
    yield "cw", "l2", {"steps": 200, "rounds": 9, "step_size": 0.05}, peers
    for norm, attack in (("l2", box.L2DeepFoolAttack), ("linf", box.LinfDeepFoolAttack)):
        peers = [partial(adv.df, norm=ORDERS[norm], steps=50), in_foolbox(attack(steps=50))]
        yield "deepfool", norm, {"steps": 50}, peers
    peers = [partial(adv.ddn, steps=100, levels=None), in_foolbox(box.DDNAttack(steps=100))]
    yield "ddn", "l2", {"steps": 100}, peers
    kinds = {"linf": box.LInfFMNAttack, "l2": box.L2FMNAttack, "l1": box.L1FMNAttack, "l0": box.L0FMNAttack}
    for norm, attack in kinds.items():
        rate = 10.0 if norm == "linf" else 1.0  # the authors' advice; the peers' default of 1 does worse
        peers = [
            partial(adv.fmn, norm=ORDERS[norm], steps=100, α_init=rate),
            in_foolbox(attack(steps=100, max_stepsize=rate)),
        ]
        yield "fmn", norm, {"steps": 100}, peers
    for norm in ("linf", "l2", "l1"):
        yield "fab", norm, {"steps": 100}, [partial(adv.fab, norm=ORDERS[norm], n_iter=100)]
    yield "sigma-zero", "l0", {"steps": 500}, [partial(adv.sigma_zero, num_steps=500)]

    def apgd_l1(model, x, y):
        return adv.apgd(model, x, y, radius, 1, n_iter=100, loss_function="ce", use_large_reps=True)

    yield "apgd-l1", "l1", {"steps": 100, "eps": radius}, [apgd_l1]


def summary(found, eps):
    """Less is better. A mean follows every input, where a median of a few dozen jumps between two."""
    if eps is not None:
        return f"{int((found > eps * (1 + 1e-4)).sum())} not broken"
    failed = int(found.isinf().sum())
    return f"{found[found.isfinite()].mean():.4g}" + (f" ({failed} failed)" if failed else "")


def run(zoo, only):
    warnings.filterwarnings("ignore", module="foolbox|adv_lib|eagerpy")
    columns = "inputs", "mean distance", "peers' best", "seconds", "fastest peer's", "speed-up"
    table = Table("Named white-box methods", "method and model", *columns)
    for name, radius in MODELS.items():
        model = zoo.model(name).requires_grad_(False)  # or Foolbox would pay for the weights' gradients
        epsball.attack(model, *zoo.inputs(name, 8), method="ddn")  # the first call loads code
        for method, norm, settings, peers in cases(radius):
            if only not in (row := f"{method} {norm}, {name}"):
                continue
            x, y = zoo.inputs(name, FEWER.get(method, INPUTS))
            right = model(x).argmax(1) == y  # epsball skips the others, and most peers do not
            x, y, repeats = x[right], y[right], 3 if method == "deepfool" else 1
            attack = partial(epsball.attack, model, x, y, method=method, norm=norm, **settings)
            result, seconds = timed(attack, repeats)
            torch.manual_seed(0)
            theirs = [timed(partial(peer, model, x, y), repeats) for peer in peers]
            best = torch.stack([distances(model, x, y, each, norm) for each, _ in theirs]).amin(0)
            figures = [
                summary(each, settings.get("eps")) for each in (distances(model, x, y, result.x, norm), best)
            ]
            fastest = min(time for _, time in theirs)
            table.row(row, len(x), *figures, seconds, fastest, ratio=fastest / seconds)
    table.close()
