"""Every attack from one set of shadows, and the choice among them.

The choice is made on shadows that stand in for the target, so the real answers play no part in it.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from epsball.privacy.answers.form import correct, entropy, margin
from epsball.privacy.attacks import calibrated
from epsball.privacy.attacks.calibrated import Reference
from epsball.privacy.attacks.difficulty import Difficulty
from epsball.privacy.attacks.learned import AttackModel, ShadowAttack
from epsball.privacy.evidence.metrics import merit
from epsball.privacy.shadows.training import Shadows

BASELINES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "loss": margin,
    "entropy": entropy,
    "correctness": lambda answers: correct(answers).astype(float),
}
ONLINE = {"lira": calibrated.lira, "rmia": calibrated.rmia}
WITHOUT_SHADOWS = (*BASELINES, "regression")
ATTACKS = (*WITHOUT_SHADOWS, "shadow", "lira-offline", "rmia-offline", *ONLINE, "learned")
MOST_ROUNDS = 8  # of shadows that stand in


class Verdicts(NamedTuple):
    scores: dict[str, np.ndarray]
    trials: dict[str, float]  # each attack's merit on stand-ins, where it was tried on them
    best: str


def alone(answers: np.ndarray, outside: np.ndarray, difficulty: Difficulty | None) -> Verdicts:
    """Without shadows there is nothing to choose on, so a rule chooses."""
    scores = {name: attack(answers) for name, attack in BASELINES.items()}
    if difficulty is None:
        return Verdicts(scores, {}, "loss")
    return Verdicts(scores | {"regression": difficulty(scores["loss"], outside)}, {}, "regression")


def with_shadows(
    answers: np.ndarray, outside: np.ndarray, difficulty: Difficulty, shadows: Shadows, seed: int
) -> Verdicts:
    """The records under test come first among those that the shadows were asked about."""
    tested, online = slice(len(answers)), shadows.online
    # The records of which a stand-in has both members and non-members.
    tried = tested if online else slice(len(answers), None)
    margins, inside, y = np.stack([margin(each) for each in shadows.answers]), shadows.inside, shadows.y
    scores = alone(answers, outside, difficulty).scores
    own, reference = scores["loss"], Reference.of(margins[:, tested], inside[:, tested])
    formulas = {"lira-offline": calibrated.lira_offline} | (ONLINE if online else {})
    scores |= {name: formula(own, reference) for name, formula in formulas.items()}
    scores["rmia-offline"] = calibrated.rmia_offline(own, reference)

    rounds = shadows.rounds()
    if len(rounds) < 2:
        attack = ShadowAttack(shadows.answers[:, tried], inside[:, tried], y[tried], shadows.real, seed)
        return Verdicts(
            scores | {"shadow": attack(answers, y[tested])}, {}, "rmia" if online else "rmia-offline"
        )

    merits: dict[str | float, list[float]] = defaultdict(list)

    def judge(name: str | float, number: int, values: np.ndarray) -> None:
        merits[name].append(merit(values[inside[number, tried]], values[~inside[number, tried]]))

    # A stand-in's whole round is left out, since the rest of that round would tell which records it had.
    features = {}
    # One round shows no spread, and the target must be described as the stand-ins were.
    compared = partial(calibrated.comparison, online=online, spreads=len(rounds) > 2)
    for numbers in rounds[:MOST_ROUNDS]:
        others = np.delete(np.arange(len(inside)), numbers)
        theirs = Reference.of(margins[others, tried], inside[others, tried])
        for number in numbers:
            values = margins[number, tried]
            features[number] = compared(values, theirs)
            for name, baseline in BASELINES.items():
                judge(name, number, baseline(shadows.answers[number, tried]))
            for name, formula in formulas.items():
                judge(name, number, formula(values, theirs))
            for slope in calibrated.SLOPES:
                judge(slope, number, calibrated.rmia_offline(values, theirs, slope))
            if online:
                judge("regression", number, difficulty(values, ~inside[number, tried]))

    # Each trained attack is the mean of two models, each judged on the shadows that taught the other.
    halves = [[number for numbers in rounds[start::2] for number in numbers] for start in (0, 1)]
    scores["shadow"] = scores["learned"] = np.zeros(len(answers))
    for half, (teachers, judges) in enumerate((halves, halves[::-1])):
        shadow = ShadowAttack(
            shadows.answers[teachers, tried], inside[teachers, tried], y[tried], shadows.real, seed + half
        )
        teachers = [number for number in teachers if number in features]
        lessons = np.concatenate([features[number] for number in teachers])
        learned = AttackModel(lessons, inside[teachers, tried].ravel(), None, [32, 32], seed + half)
        scores["shadow"] = scores["shadow"] + shadow(answers, y[tested]) / 2
        scores["learned"] = scores["learned"] + learned(compared(own, reference)) / 2
        for number in features.keys() & judges:
            judge("shadow", number, shadow(shadows.answers[number, tried], y[tried]))
            judge("learned", number, learned(features[number]))

    mean = partial(np.mean, dtype=float)
    slope = max(calibrated.SLOPES, key=lambda each: mean(merits[each]))
    scores["rmia-offline"], merits["rmia-offline"] = (
        calibrated.rmia_offline(own, reference, slope),
        merits[slope],
    )
    trials = {name: float(mean(merits[name])) for name in ATTACKS if name in merits}
    return Verdicts(scores, trials, max(trials, key=trials.__getitem__))
