"""Answers from a model that gives only labels."""

import numpy as np
import torch
from torch import Tensor

from epsball.privacy.answers.asking import Asked
from epsball.privacy.records.formats import Format

COPIES = 32  # of each record
DONORS = 2048


class Nudged:
    """Scores from labels alone: the share of blurred copies of a record that keep each label.

    A copy takes some of its features from other records. Every model is shown the same copies.
    """

    def __init__(self, form: Format, donors: Tensor, copies: int, seed: int) -> None:
        self.form, self.copies, self.seed = form, copies, seed
        generator = torch.Generator().manual_seed(seed)
        self.donors = donors[torch.randperm(len(donors), generator=generator)[:DONORS]]

    def answers(
        self, ask: Asked, x: Tensor, y: Tensor, classes: int, places: Tensor | None = None
    ) -> np.ndarray:
        generator = torch.Generator().manual_seed(self.seed)
        own = (
            y if places is None else (y[:, None] == places).float().argmax(1).where(torch.isin(y, places), -1)
        )
        right, kept = ask(x).argmax(1) == own, torch.zeros(len(x))
        for share in torch.linspace(0.05, 0.5, self.copies).tolist():
            for rows in torch.arange(len(x)).split(ask.step):
                other = self.donors[torch.randint(len(self.donors), (len(rows),), generator=generator)]
                kept[rows] += ask(self.form.mixed(x[rows], other, share, generator)).argmax(1) == own[rows]
        # The record itself outweighs all its copies, so that the likelier class is still the model's verdict.
        shares = (right * (self.copies + 1) + kept + 0.5) / (2 * self.copies + 2)
        return torch.stack([shares, 1 - shares], 1).log().numpy()
