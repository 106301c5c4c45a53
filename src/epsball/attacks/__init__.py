"""The named attacks. To add one, write its file and give it a line in `METHODS`."""

from typing import Any

from epsball.attacks.apgd import APGD
from epsball.attacks.pgd import GradientStep, PlainGradient
from epsball.attacks.square import Square
from epsball.core.protocols import Attack

METHODS: dict[str, Attack[Any]] = {
    "gradient": PlainGradient(),
    "fgsm": GradientStep(steps=1),
    "rfgsm": GradientStep(steps=1, rate=0.5, start="halfway"),
    "bim": GradientStep(steps=10),
    "pgd": GradientStep(steps=40, start="random"),
    "momentum": GradientStep(steps=10, momentum=1.0),
    "apgd": APGD(),
    "square": Square(),
}
