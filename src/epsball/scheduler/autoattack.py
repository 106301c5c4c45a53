"""AutoAttack's standard ensemble (Croce and Hein, 2020), with its published settings."""

from dataclasses import replace
from typing import Any

from epsball.attacks.apgd import APGD
from epsball.attacks.fab import FAB
from epsball.attacks.square import Square
from epsball.core.errors import InputError
from epsball.core.goal import without
from epsball.core.options import Options
from epsball.core.protocols import Access, Attack
from epsball.engine.searching.driver import drive
from epsball.engine.searching.oracle import BlockOracle
from epsball.engine.searching.search import Search, require_access

NAME = "autoattack"

# Each stage's attack, and at how many of the likeliest wrong classes it is aimed in turn.
STAGES: dict[str, tuple[Attack[Any], int]] = {
    "APGD-CE": (APGD(steps=100, loss="ce"), 0),
    "APGD-T": (APGD(steps=100, loss="dlr"), 9),
    "FAB-T": (FAB(steps=100, candidates=1, taper=False), 9),
    "Square": (Square(steps=5000, share=0.8, rescale=False), 0),
}


def standard(options: Options, stop: str | None, settings: dict[str, Any]) -> Options:
    """The options of the standard evaluation. Whatever would make its figure another one is refused."""
    if options.eps is None:
        raise InputError(
            f"{NAME} needs a radius, such as eps=8/255. An audit without one finds the smallest change."
        )
    if options.norm not in ("linf", "l2"):
        raise InputError(f"{NAME} works under linf and l2, not under {options.norm}.")
    if options.target is not None:
        raise InputError(f"{NAME} has no targeted form. Leave out the target, or choose another method.")
    if changed := [*settings, *(["stop"] if stop not in (None, "first") else [])]:
        raise InputError(
            f"{NAME} runs with its published settings alone. Leave out {' and '.join(changed)}, "
            "or run apgd, fab or square by itself."
        )
    return replace(options, grid=bool(options.grid))


class AutoAttack(Search):
    """Each stage attacks the inputs that those before it left unbroken."""

    stop = "first"
    exact = True
    passes = 100 * 2 + 900 * 2 + 900 * 3 + 5000

    def __init__(self, access: Access) -> None:
        super().__init__()
        require_access(NAME, "gradients", access)

    def run(self, ask: BlockOracle) -> None:
        block, ledger = ask.block, ask.ledger
        for name, (attack, targets) in STAGES.items():
            inputs = ledger.pending()
            with self.move(ask, name, len(inputs)):
                if not targets:
                    drive(ask, attack, block.runs(inputs, attack.horizon))
                elif len(inputs):
                    scores = without(ask.clean_logits(inputs).nan_to_num(), block.goal.label[inputs])
                    # Likeliest first, in one queue, so that few inputs still fill the model's batches.
                    aims = scores.topk(min(targets, scores.shape[1] - 1)).indices.T
                    drive(ask, attack, block.runs(inputs.repeat(len(aims)), attack.horizon, aims.flatten()))
