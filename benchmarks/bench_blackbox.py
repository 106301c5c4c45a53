"""The query attacks beside ART's and Foolbox's, and the query audits beside the named methods.

A peer runs first, and its queries are counted at the model. A method that seeks the smallest change then gets
the peer's mean number of queries as its limit; one that stops at the first success gets as many steps.
Label methods all start from the nearest input of another class.
"""

import math
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import foolbox
import numpy as np
import torch
from art.attacks import evasion
from art.estimators.classification import PyTorchClassifier
from harness import Table, distances, timed

import epsball
from epsball.scheduler.blackbox.labels import LabelAudit

RADII = {"mnist_plain": {"linf": 0.2, "l2": 2.5}, "cifar_robust2": {"linf": 8 / 255, "l2": 1.0}}
ORDERS = {"linf": np.inf, "l2": 2}


class Counted(torch.nn.Module):
    def __init__(self, model, reply):
        super().__init__()
        self.model, self.reply, self.rows = model, reply, 0
        self.eval()

    def forward(self, x):
        self.rows += len(x)
        with torch.no_grad():
            logits = self.model(x.float())
        return logits.softmax(1) if self.reply == "probabilities" else logits


def nearest_of_another_class(x, y):
    apart = torch.cdist(x.flatten(1), x.flatten(1)).masked_fill(y[:, None] == y, math.inf)
    return x[apart.argmin(1)]


def art(name, started=False, singly=False, **settings):
    def run(model, x, y, norm, eps):
        wrapped = PyTorchClassifier(model, torch.nn.CrossEntropyLoss(), x.shape[1:], 10, clip_values=(0, 1))
        extra = {"norm": ORDERS[norm]} if name in ("HopSkipJump", "SquareAttack") else {}
        attack = getattr(evasion, name)(
            wrapped, verbose=False, **settings, **extra, **({"eps": eps} if eps else {})
        )
        starts = {"x_adv_init": nearest_of_another_class(x, y).numpy()} if started else {}
        np.random.seed(0)  # noqa: NPY002
        parts = zip(x.split(1), y.split(1), strict=True) if singly else [(x, y)]
        return np.concatenate([attack.generate(a.numpy(), np.eye(10)[b.numpy()], **starts) for a, b in parts])

    return run


def fool(make):
    def run(model, x, y, norm, eps):
        torch.manual_seed(0)
        extra = {"epsilon": eps} if eps else {"starting_points": nearest_of_another_class(x, y)}
        return make(norm).run(foolbox.PyTorchModel(model, (0, 1)), x, foolbox.Misclassification(y), **extra)

    return run


def foolbox_nes(norm):
    estimated = foolbox.gradient_estimators.es_gradient_estimator(
        foolbox.attacks.LinfPGD, samples=50, sigma=1e-3, bounds=(0, 1), clip=True
    )
    return estimated(steps=20, rel_stepsize=0.2, random_start=False)


class Match(NamedTuple):
    method: str
    norm: str
    peer: str
    run: Callable
    inputs: int
    settings: dict | None = None  # ours, where it does not simply get the peer's number of queries
    fixed: bool = False
    reply: str = "logits"


FOOLBOX_HOP = fool(lambda norm: foolbox.attacks.HopSkipJumpAttack(steps=10, constraint=norm))
ART_HOP = art("HopSkipJump", started=True, max_iter=10, batch_size=512)
ART_ZOO = art(
    "ZooAttack",
    max_iter=40,
    binary_search_steps=1,
    initial_const=10.0,
    learning_rate=0.01,
    abort_early=False,
    use_resize=False,
    use_importance=False,
)
ART_SIMBA = art("SimBA", singly=True, attack="dct", freq_dim=16, epsilon=0.2, max_iter=1500)
MATCHES = [
    Match("square", "linf", "ART", art("SquareAttack", max_iter=400, p_init=0.3), 40, {"steps": 400}, True),
    Match("square", "l2", "ART", art("SquareAttack", max_iter=400, p_init=0.1), 40, {"steps": 400}, True),
    Match("nes", "linf", "Foolbox", fool(foolbox_nes), 40, {"steps": 20}, True),
    Match("simba", "l2", "ART", ART_SIMBA, 8, {"steps": 1500}, reply="probabilities"),
    Match("zoo", "l2", "ART", ART_ZOO, 5),
    Match("boundary", "l2", "Foolbox", fool(lambda norm: foolbox.attacks.BoundaryAttack(steps=2000)), 20),
    Match("boundary", "l2", "ART", art("BoundaryAttack", started=True, targeted=False, max_iter=30), 12),
    *(Match("hopskipjump", norm, "Foolbox", FOOLBOX_HOP, 20) for norm in ORDERS),
    *(Match("hopskipjump", norm, "ART", ART_HOP, 12) for norm in ORDERS),
]  # fmt: skip


def right_inputs(zoo, name, count):
    model = zoo.model(name).requires_grad_(False)
    x, y = zoo.inputs(name, 2 * count)
    rows = (model(x).argmax(1) == y).nonzero()[:count, 0]
    return model, x[rows], y[rows]


def outcome(model, x, y, examples, norm, eps):
    """With a radius, the inputs not broken; without one, the median distance, failures included."""
    found = distances(model, x, y, examples, norm)
    return f"{int((found > eps * (1 + 1e-4)).sum())} left" if eps else float(np.median(found))


def run_peer(match, name, model, x, y, eps):
    counted = Counted(model, match.reply)
    examples, seconds = timed(lambda: match.run(counted, x.clone(), y, match.norm, eps))
    return outcome(model, x, y, examples, match.norm, eps), counted.rows // len(x), seconds


def compare(table, zoo, name, match):
    model, x, y = right_inputs(zoo, name, match.inputs)
    eps = RADII[name][match.norm] if match.fixed else None
    theirs, their_queries, their_time = run_peer(match, name, model, x, y, eps)
    counted, settings = Counted(model, match.reply), match.settings or {"queries": their_queries}
    result, seconds = timed(
        lambda: epsball.attack(
            counted.forward, x, y, method=match.method, norm=match.norm, eps=eps, **settings
        )
    )
    ours = outcome(model, x, y, result.x, match.norm, eps)
    cells = (ours, theirs, counted.rows // len(x), their_queries, seconds, their_time)
    table.row(f"{match.method} {match.norm}", name, match.peer, *cells, ratio=their_time / seconds)


def from_noise(*arguments, **options):
    with mock.patch(
        "epsball.api.searches.plan",
        lambda access, shared, effort, *_: LabelAudit(False, effort, starts="noise"),
    ):
        return epsball.audit(*arguments, **options)


def audits(table, zoo, name, only):
    def named(method, **settings):
        return lambda *arguments, **options: epsball.attack(*arguments, method=method, **settings, **options)

    labels = {
        "audit": epsball.audit,
        "audit, starts from noise": from_noise,
        "hopskipjump": named("hopskipjump"),
    }
    scores = {"audit": epsball.audit, "square": named("square"), "nes": named("nes")}
    questions = [
        ("labels", "l2", None, 30, labels | {"cgba": named("cgba"), "boundary": named("boundary")}),
        ("labels", "linf", None, 30, labels | {"rays": named("rays")}),
        ("scores", "l2", None, 30, {"audit": epsball.audit, "simba": named("simba")}),
        ("scores", "linf", RADII[name]["linf"], 60, scores),
    ]  # fmt: skip
    for access, norm, eps, count, searches in questions:
        model, x, y = right_inputs(zoo, name, count)
        for label, search in searches.items():
            if only in f"{label} {access} {norm} {name}":
                result = search(
                    Counted(model, "probabilities").forward,
                    x,
                    y,
                    access=access,
                    norm=norm,
                    eps=eps,
                    queries=1000,
                )
                found = outcome(model, x, y, result.x, norm, eps)
                table.row(
                    name, access, norm, label, found, int(result.queries.sum()) // count, result.cost.seconds
                )


def run(zoo, only):
    table = Table(
        "Query attacks: median distance, or inputs not broken; queries an input; seconds",
        "method", "model", "peer", "ours", "theirs", "our queries", "their queries",
        "our time", "their time", "speed-up",
    )  # fmt: skip
    for name in RADII:
        for match in MATCHES:
            if only in f"{match.method} {match.norm} {name} {match.peer}":
                compare(table, zoo, name, match)
    table.close()
    print("\nNeither ART nor Foolbox has RayS or CGBA. They are in the next table.")

    table = Table(
        "Query audits beside single methods, with a limit of 1,000 queries an input",
        "model", "access", "norm", "search", "median distance, or not broken", "queries an input", "seconds",
    )  # fmt: skip
    for name in RADII:
        audits(table, zoo, name, only)
