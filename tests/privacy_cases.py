"""Records, and recipes so quick that a test can afford shadows."""

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import nn

WIDTH, CLASSES = 120, 4


def records(count, seed, width=WIDTH):
    """Rows of 0s and 1s, whose class sets the chance of each."""
    chances = 0.35 + 0.2 * torch.rand(CLASSES, width, generator=torch.Generator().manual_seed(0))
    generator = torch.Generator().manual_seed(1000 + seed)
    y = torch.randint(CLASSES, (count,), generator=generator)
    return torch.bernoulli(chances[y], generator=generator), y


def ridge(x, y, seed=0, penalty=1.0):
    """Least squares, which overfits where there are few more records than values."""
    x = F.pad(torch.as_tensor(x).flatten(1).float(), (0, 1), value=1.0)
    wanted = 8.0 * F.one_hot(torch.as_tensor(y), CLASSES)
    weights = torch.linalg.solve(x.T @ x + penalty * torch.eye(x.shape[1]), x.T @ wanted)
    layer = nn.utils.skip_init(nn.Linear, x.shape[1] - 1, CLASSES)
    layer.weight.data, layer.bias.data = weights[:-1].T.contiguous(), weights[-1]
    return nn.Sequential(nn.Flatten(), layer)


def people(count, seed):
    """A frame with text, whole numbers, a one-hot group, and labels that are partly noise."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": generator.integers(18, 90, count),
            "income": generator.normal(30_000, 8_000, count).round(2),
            "town": generator.choice(["Aston", "Bexley", "<b>Crewe"], count),
        }
    )
    frame[["car_none", "car_small", "car_big"]] = np.eye(3, dtype=int)[generator.integers(3, size=count)]
    risk = (frame.age - 54) / 20 + (frame.town == "Aston") + generator.normal(0, 1, count)
    return frame.assign(outcome=np.where(risk > 0.3, "ill", "well"))


def pipeline(last):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    return make_pipeline(
        make_column_transformer((OneHotEncoder(), ["town"]), remainder=StandardScaler()), last
    )


def fitted(last, frame):
    return pipeline(last).fit(frame.drop(columns="outcome"), frame.outcome)
