"""The named attacks. To add one, write its file and give it a line in `PRESETS`."""

from collections.abc import Callable, Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

from epsball.core.protocols import Attack


def preset(place: str, **settings: Any) -> Callable[[], Attack[Any]]:
    return lambda: resolve_name(f"{__name__}.{place}")(**settings)


PRESETS = {
    "gradient": preset("pgd:PlainGradient"),
    "fgsm": preset("pgd:GradientStep", steps=1),
    "rfgsm": preset("pgd:GradientStep", steps=1, rate=0.5, start="halfway"),
    "bim": preset("pgd:GradientStep", steps=10),
    "pgd": preset("pgd:GradientStep", steps=40, start="random"),
    "momentum": preset("pgd:GradientStep", steps=10, momentum=1.0),
    "apgd": preset("apgd:APGD"),
    "apgd-l1": preset("apgd_l1:APGDL1"),
    "lbfgs": preset("lbfgs:LBFGS"),
    "cw": preset("carlini_wagner:CarliniWagner"),
    "deepfool": preset("deepfool:DeepFool"),
    "ddn": preset("ddn:DDN"),
    "fmn": preset("fmn:FMN"),
    "fab": preset("fab:FAB"),
    "sigma-zero": preset("sigma_zero:SigmaZero"),
    "square": preset("square:Square"),
    "zoo": preset("zoo:ZOO"),
    "nes": preset("nes:NES"),
    "simba": preset("simba:SimBA"),
    "boundary": preset("boundary:Boundary"),
    "hopskipjump": preset("hopskipjump:HopSkipJump"),
    "rays": preset("rays:RayS"),
    "cgba": preset("cgba:CGBA"),
}


class Methods(Mapping[str, Attack[Any]]):
    """An attack's file is imported on first use, so a call pays for its own method alone."""

    def __getitem__(self, name: str) -> Attack[Any]:
        return PRESETS[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(PRESETS)

    def __len__(self) -> int:
        return len(PRESETS)


METHODS = Methods()
