"""Attack models: small networks that learn from shadows what a member's answer looks like."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from epsball.privacy.answers.form import margin
from epsball.training.loop import fit

FEWEST = 100  # answers on each side, for a class to get a model of its own
MOST_MODELS = 100
LEAST_STEPS = 80
SEEN = 100_000  # rows in a training, over all epochs and classes


class Stack(nn.Module):
    """Several networks of one shape, run side by side on [rows, networks, features]."""

    def __init__(self, count: int, widths: list[int], generator: Generator) -> None:
        super().__init__()
        shapes = list(itertools.pairwise([*widths, 1]))
        draws = (torch.randn(count, *shape, generator=generator) / shape[0] ** 0.5 for shape in shapes)
        self.weights = nn.ParameterList(draws)
        self.biases = nn.ParameterList(torch.zeros(count, 1, after) for _, after in shapes)

    def forward(self, x: Tensor, which: slice = slice(None)) -> Tensor:
        x = x.transpose(0, 1)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias[which], F.silu(x) if depth else x, weight[which])
        return x[..., 0].T


class AttackModel:
    """One network for each class that has answers enough, and a shared one for the rest.

    It gives the log-odds that a record is a member, were members as common as non-members.
    """

    def __init__(
        self, features: np.ndarray, inside: np.ndarray, y: np.ndarray | None, hidden: list[int], seed: int
    ) -> None:
        generator = torch.Generator().manual_seed(seed)
        self.centre, self.scale = features.mean(0), features.std(0) + 1e-6
        self.scale[self.scale < 2e-6] = np.inf  # nothing can be learned of a constant, so it must never count
        groups = [np.arange(len(inside))]
        self.classes: list[int] = []
        if y is not None:
            counts = np.minimum(*(np.bincount(y[side], minlength=y.max() + 1) for side in (inside, ~inside)))
            self.classes = [int(each) for each in np.argsort(-counts)[:MOST_MODELS] if counts[each] >= FEWEST]
            groups += [np.flatnonzero(y == each) for each in self.classes]
        # Every network gets as many members as non-members, and as many rows as every other network.
        batch = max(48, 1024 // len(groups))
        half = min(max(SEEN // len(groups), LEAST_STEPS * batch), 30 * len(inside)) // 2
        sides = [[rows[inside[rows]], rows[~inside[rows]]] for rows in groups]
        draws = [
            [side[torch.randint(len(side), (half,), generator=generator)] for side in both] for both in sides
        ]
        chosen = torch.from_numpy(np.stack([np.concatenate(both) for both in draws], 1))
        x, truth = self._scaled(features), torch.from_numpy(inside).float()

        def objective(model: nn.Module, rows: Tensor, answers: Tensor, progress: float) -> Tensor:
            return F.binary_cross_entropy_with_logits(model(x[rows]), answers)

        self.networks = Stack(len(groups), [features.shape[1], *hidden], generator)
        fit(
            self.networks,
            chosen,
            truth[chosen],
            epochs=1,
            generator=generator,
            objective=objective,
            batch=batch,
            rate=4e-2,
        )

    @torch.no_grad()
    def __call__(self, features: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        x, numbers = self._scaled(features)[:, None], np.zeros(len(features), int)
        for number, each in enumerate(self.classes, 1):
            numbers[y == each] = number
        scores = np.empty(len(features))
        for number in np.unique(numbers).tolist():
            scores[numbers == number] = self.networks(x[numbers == number], slice(number, number + 1))[:, 0]
        return scores

    def _scaled(self, features: np.ndarray) -> Tensor:
        return torch.from_numpy((features - self.centre) / self.scale).float()


class ShadowAttack:
    """Shokri et al. (2017): for each class, a classifier on the answer itself, with 64 hidden units.

    How the other classes share out the rest of an answer does not carry over from made-up records to real
    ones. So unless the shadows' records are `real`, it reads only the probability of the record's own class.
    """

    def __init__(self, answers: np.ndarray, inside: np.ndarray, y: np.ndarray, real: bool, seed: int) -> None:
        """`answers` and `inside` have a row for each shadow."""
        self.real, flat = real, answers.reshape(-1, answers.shape[-1])
        self.model = AttackModel(self._features(flat), inside.ravel(), np.tile(y, len(inside)), [64], seed)

    def __call__(self, answers: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.model(self._features(answers), y)

    def _features(self, answers: np.ndarray) -> np.ndarray:
        return np.column_stack([margin(answers).astype(np.float32), answers[:, : None if self.real else 0]])
