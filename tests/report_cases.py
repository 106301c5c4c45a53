"""Results built by hand, whose figures are known."""

from dataclasses import replace

import numpy as np

from epsball.core.model import Card
from epsball.core.result import Cost, Provenance, Samples, Setup
from epsball.report.search.result import Result

SETUP = Setup(
    job="audit",
    method=None,
    settings={},
    norm="linf",
    eps=0.031,
    radius=7 / 255,
    grid=True,
    bounds=[0.0, 1.0],
    targeted=False,
    access="gradients",
    effort="standard",
    stop="first",
    query_limit=None,
    seed=0,
    data="pets.npz",
    labelled=True,
    layout="as given",
    image=True,
    class_count=3,
)
SMALLEST = {"eps": None, "radius": None, "stop": "smallest"}


def built(
    wrong=2, broken=5, unbroken=3, shape=(3, 8, 8), dtype=np.uint8, names=("cat", "dog", "fox"), **setup
):
    """Inputs in that order. Input i has class i, cyclically, and the k-th broken one needs k levels."""
    setup = replace(SETUP, **({"class_count": len(names)} if names else {}) | setup)
    total, classes = wrong + broken + unbroken, setup.class_count
    at = np.arange(total)
    label, fooled, hit = at % classes, at < wrong + broken, (at >= wrong) & (at < wrong + broken)
    other = (label + 1) % classes
    clean, prediction = np.where(at < wrong, other, label), np.where(fooled, other, label)
    levels = np.where(hit, (at - wrong) % 7 + 1, 0)
    random = np.random.default_rng(0)
    x = random.integers(20, 230, (total, *shape))
    examples = x + levels.reshape(-1, *[1] * len(shape)) * random.choice([-1, 1], x.shape)
    x, examples = ((each if dtype == np.uint8 else each / 255).astype(dtype) for each in (x, examples))
    width = min(3, classes)
    shares = np.tile(np.float32([0.7, 0.2, 0.1][:width]), (total, 1))

    def top(first):
        ranked = (first[:, None] + np.arange(width)) % classes
        return np.where(np.arange(width) > 0, -1, ranked) if setup.access == "labels" else ranked

    shares = shares * np.nan if setup.access == "labels" else shares
    samples = Samples(
        row=at + 100,
        label=label,
        target=other if setup.targeted else np.full(total, -1),
        clean_prediction=clean,
        prediction=prediction,
        fooled=fooled,
        distance=np.where(fooled, levels / 255, np.inf).astype(np.float32),
        queries=np.where(fooled, levels * 10 + 2, 100),
        found_at=np.where(fooled, levels * 10, -1),
        clean_top=top(clean),
        clean_top_probability=shares,
        top=top(prediction),
        top_probability=shares,
    )
    return Result(
        examples,
        samples,
        setup,
        Card("pets.py:net", names),
        Cost(1.5, 400, 200, "cpu", "float32"),
        Provenance("ab" * 32, "cd" * 32, {"epsball": "0.1.0"}),
        originals={position: x[position] for position in range(min(total, 24))},
    )
