"""What each stage of the chain cost and achieved. All of it is plain JSON."""

from dataclasses import dataclass
from typing import Any

from epsball.substitutes import Share
from epsball.workflows.chain.nearness import Nearness


@dataclass(frozen=True)
class Harvest:
    """What some queries brought in."""

    queries: int
    records: int
    sure: int  # those whose class the target was sure of
    classes: int  # among those


@dataclass(frozen=True)
class Separation:
    auc: float
    interval: list[float]


@dataclass(frozen=True)
class Arm:
    """A substitute trained on one set of records, and its examples."""

    records: int
    queries: int  # spent on trying them
    agreement: Share
    fooled: Share
    # Beside the next arm, the inputs that only this one broke, and those that only the next one did.
    wins: int = 0
    losses: int = 0


@dataclass(frozen=True)
class Trail:
    synthesised: Harvest
    random: Harvest
    shadows: int
    recipe: str | None  # None for a generic network
    on_real_members: bool  # otherwise the attack was measured on shadows that it had not seen
    measuring_queries: int
    attacks: dict[str, Separation]  # "synthesised", "random" and "loss"
    taken: int  # candidates that the attack model took for training data
    arms: dict[str, Arm]  # "kept", "unfiltered" and "random"
    noise: Share
    nearness: Nearness | None
    limit: int

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Trail:
        arms = {
            name: Arm(**each | {"agreement": Share(**each["agreement"]), "fooled": Share(**each["fooled"])})
            for name, each in values["arms"].items()
        }
        parts: dict[str, Any] = {
            "synthesised": Harvest(**values["synthesised"]),
            "random": Harvest(**values["random"]),
            "attacks": {name: Separation(**each) for name, each in values["attacks"].items()},
            "arms": arms,
            "noise": Share(**values["noise"]),
            "nearness": values["nearness"] and Nearness(**values["nearness"]),
        }
        return cls(**values | parts)
