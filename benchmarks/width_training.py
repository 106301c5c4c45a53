"""The width table's jobs that train: transfer, extraction, membership and hardening, each beside a peer.

Both sides take as many steps, queries, updates and shadows, on the same networks. "Outside the model" is this
process's time outside the passes and optimisers of the target, its copy and its shadows.
"""

import copy
import io
import math
import time
from contextlib import ExitStack, contextmanager, redirect_stderr
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import foolbox
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.defences.trainer import AdversarialTrainerMadryPGD
from art.estimators.classification import PyTorchClassifier
from bench_membership import art_scores, cold, fitted
from bench_transfer import Case, knockoff_nets
from harness import timed

import epsball
from epsball.privacy.attacks.learned import AttackModel

STEPS, SHADOWS, CHECK_STEPS = 10, 4, 40


@contextmanager
def network_clock():
    """The seconds in networks and their optimisers, and the count of updates, leaving out attack models."""
    spent = SimpleNamespace(seconds=0.0, updates=0, nested=False)

    def clocked(method, counts=True, updates=0):
        def call(*arguments, **keywords):
            if spent.nested:
                return method(*arguments, **keywords)
            spent.nested, start = True, time.perf_counter()
            try:
                return method(*arguments, **keywords)
            finally:
                spent.nested = False
                spent.seconds += counts * (time.perf_counter() - start)
                spent.updates += updates

        return call

    with ExitStack() as stack:
        for owner, name, how in (
            (torch.nn.Module, "__call__", {}),
            (torch.autograd, "grad", {}),
            (torch.autograd, "backward", {}),
            (torch.optim.Adam, "step", {"updates": 1}),
            (torch.optim.AdamW, "step", {"updates": 1}),
            (AttackModel, "__init__", {"counts": False}),
            (AttackModel, "__call__", {"counts": False}),
        ):
            stack.enter_context(patch.object(owner, name, clocked(getattr(owner, name), **how)))
        yield spent


def transfer(model, x, y, eps):
    """The model is its own substitute."""

    def peer(updates):
        attack = foolbox.attacks.LinfMomentumIterativeFastGradientMethod(steps=STEPS)
        right = model(x).argmax(1) == y
        attack(foolbox.PyTorchModel(model, bounds=(0, 1)), x[right], y[right], epsilons=eps)

    return partial(epsball.transfer, model, x, y, eps=eps, substitutes=model, steps=STEPS, queries=0), peer


def extract(model, x, y, eps):
    tested, pool = x.tensor_split([len(x) // 5])

    def peer(updates):
        case = Case(model, lambda rows: model(torch.as_tensor(rows)).argmax(1).numpy(), pool, x, y, eps)
        stolen = knockoff_nets(case, 0, len(pool), round(updates / math.ceil(len(pool) / 64)))
        return stolen(tested).argmax(1) == model(tested).argmax(1)

    return partial(epsball.extract, model, tested, pool=pool, queries=len(pool), access="labels"), peer


def fine_tuned(model, x, y, seed):
    torch.manual_seed(seed)
    return fitted(copy.deepcopy(model).requires_grad_(), x, y, epochs=3)


def membership(model, x, y, eps):
    """A quarter are members, and as many are not. ART's shadows each train on half of the rest."""
    ends = [len(x) // 4, len(x) // 2]
    sets, train = (
        list(zip(x.tensor_split(ends), y.tensor_split(ends), strict=True)),
        partial(fine_tuned, model),
    )
    arrays = [(rows.numpy(), labels.numpy()) for rows, labels in sets]
    return (
        partial(epsball.membership, model, *sets[:2], train=train, shadows=SHADOWS),
        lambda updates: art_scores(model, train, *arrays, SHADOWS),
    )


def harden(model, x, y, eps):
    """One epoch. For epsball's two audits, ART runs PGD on the held-out inputs before and after."""
    held = 4

    def peer(updates):
        network, inputs, labels = copy.deepcopy(model).requires_grad_(), x.numpy(), y.numpy()
        loss, optimiser = torch.nn.CrossEntropyLoss(), torch.optim.Adam(network.parameters())
        classes = model(x[:1]).shape[1]
        classifier = PyTorchClassifier(network, loss, x.shape[1:], classes, optimiser, clip_values=(0, 1))
        check = ProjectedGradientDescent(classifier, "inf", eps, eps / 4, max_iter=CHECK_STEPS, verbose=False)
        check.generate(inputs[:held], labels[:held])
        trainer = AdversarialTrainerMadryPGD(classifier, 1, 32, eps=eps, eps_step=eps / 2, max_iter=5)
        unused = held + len(x) // 20  # epsball validates on a twentieth
        trainer.fit(inputs[unused:], labels[unused:])
        check.generate(inputs[:held], labels[:held])

    return partial(epsball.harden, model, x, y, eps=eps, epochs=1, batch=32, held_out=held), peer


JOBS = {  # the peer, and the numbers of inputs. A copy takes as many updates on few inputs as on these.
    transfer: ("Foolbox", (1, 8, 80)),
    extract: ("ART", (320,)),
    membership: ("ART", (40, 400)),
    harden: ("ART", (320,)),
}


def rows(table, name, model, x, y, eps, only=""):
    """`x` holds 400 inputs or more."""
    torch.optim.Adam([torch.zeros(1)])  # neither side should pay for its imports
    for job, (beside, counts) in JOBS.items():
        for count in counts if only in f"{name} {job.__name__}" else ():
            ours, peer = job(model, x[:count], y[:count], float(eps))
            if job is transfer:  # so short that compiling the first call of a shape would be most of it
                ours(), peer(0)
            with network_clock() as inside:
                _, seconds = cold(ours)
            with redirect_stderr(io.StringIO()):  # ART's progress bars
                _, theirs = timed(partial(peer, inside.updates))
            own = f"{1 - inside.seconds / seconds:.0%}"
            table.row(name, job.__name__, count, seconds, own, beside, theirs, ratio=theirs / seconds)
