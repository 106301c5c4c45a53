"""Adversarial training: what the defaults reach, and a race with ART's PGD trainer."""

import time

import numpy as np
import torch
from harness import Table, timed, unbroken

import epsball

MODEL, EPS, TESTED = "mnist_plain", 0.3, 1000
ART_SECONDS = 170


def accuracies(model, x, y):
    result = epsball.audit(model, x, y, eps=EPS)
    return result.clean_accuracy, result.robust_accuracy


def with_art(model, x, y, seconds):
    """ART has no ramp and no schedule, and attacks 32 inputs at a time. Here it gets all three mended."""
    from art.defences.trainer import AdversarialTrainerMadryPGD
    from art.estimators.classification import PyTorchClassifier

    optimiser = torch.optim.Adam(model.parameters())
    classifier = PyTorchClassifier(
        model, torch.nn.CrossEntropyLoss(), x.shape[1:], 10, optimiser, clip_values=(0, 1), device_type="cpu"
    )
    trainer = AdversarialTrainerMadryPGD(classifier, 1, 128, eps=EPS, eps_step=EPS / 2, max_iter=5)
    generator, start = np.random.default_rng(0), time.perf_counter()
    while (done := (time.perf_counter() - start) / seconds) < 1:
        radius = EPS * min(1, 0.05 + done / 0.2)
        trainer.attack.set_params(eps=radius, eps_step=radius / 2, batch_size=128)
        optimiser.param_groups[0]["lr"] = 3e-3 * min(0.02 + done / 0.2, (1 - done) / 0.8)
        rows = generator.choice(len(x), 10 * 128, replace=False)
        trainer.fit(x[rows], y[rows])
    return model.eval()


def defaults(zoo, data, x, y):
    from pyautoattack import AutoAttack

    table = Table("Hardening with the defaults", "Model", "Seconds", "Clean", "Robust", "by AutoAttack")
    model, seconds = timed(lambda: epsball.harden(zoo.model(MODEL), data, eps=EPS))
    model.requires_grad_(False)
    examples, _ = AutoAttack(model, norm="Linf", eps=EPS, seed=0).run_standard_evaluation(x, y)
    table.row(MODEL, seconds, *accuracies(model, x, y), unbroken(model, x, y, examples, "linf", EPS) / len(x))


def race(zoo, data, x, y):
    table = Table("Time to ART's robust accuracy", "Trainer", "Clean", "Robust", "Seconds", "Speed-up")
    with np.load(data) as file:
        train = file["x"].astype(np.float32) / 255, file["y"].astype(np.int64)
    theirs, their_time = timed(lambda: with_art(zoo.model(MODEL), *train, ART_SECONDS))
    clean, goal = accuracies(theirs, x, y)
    table.row("ART", clean, goal, their_time, "")
    for epochs in (2, 3, 5, 8):
        ours, seconds = timed(lambda n=epochs: epsball.harden(zoo.model(MODEL), data, eps=EPS, epochs=n))
        clean, robust = accuracies(ours, x, y)
        if robust >= goal:
            return table.row(f"epsball, {epochs} epochs", clean, robust, seconds, ratio=their_time / seconds)
        table.row(f"epsball, {epochs} epochs", clean, robust, seconds, "short of it")


def run(zoo, only):
    for part in (defaults, race):
        if only in part.__name__:
            part(zoo, zoo.folder / "data/mnist_train.npz", *zoo.inputs(MODEL, TESTED))
