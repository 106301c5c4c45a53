"""The named attacks. To add one, write its file and give it a line in `METHODS`."""

from typing import Any

from epsball.attacks.apgd import APGD
from epsball.attacks.apgd_l1 import APGDL1
from epsball.attacks.boundary import Boundary
from epsball.attacks.carlini_wagner import CarliniWagner
from epsball.attacks.cgba import CGBA
from epsball.attacks.ddn import DDN
from epsball.attacks.deepfool import DeepFool
from epsball.attacks.fab import FAB
from epsball.attacks.fmn import FMN
from epsball.attacks.hopskipjump import HopSkipJump
from epsball.attacks.lbfgs import LBFGS
from epsball.attacks.nes import NES
from epsball.attacks.pgd import GradientStep, PlainGradient
from epsball.attacks.rays import RayS
from epsball.attacks.sigma_zero import SigmaZero
from epsball.attacks.simba import SimBA
from epsball.attacks.square import Square
from epsball.attacks.zoo import ZOO
from epsball.core.protocols import Attack

METHODS: dict[str, Attack[Any]] = {
    "gradient": PlainGradient(),
    "fgsm": GradientStep(steps=1),
    "rfgsm": GradientStep(steps=1, rate=0.5, start="halfway"),
    "bim": GradientStep(steps=10),
    "pgd": GradientStep(steps=40, start="random"),
    "momentum": GradientStep(steps=10, momentum=1.0),
    "apgd": APGD(),
    "apgd-l1": APGDL1(),
    "lbfgs": LBFGS(),
    "cw": CarliniWagner(),
    "deepfool": DeepFool(),
    "ddn": DDN(),
    "fmn": FMN(),
    "fab": FAB(),
    "sigma-zero": SigmaZero(),
    "square": Square(),
    "zoo": ZOO(),
    "nes": NES(),
    "simba": SimBA(),
    "boundary": Boundary(),
    "hopskipjump": HopSkipJump(),
    "rays": RayS(),
    "cgba": CGBA(),
}
