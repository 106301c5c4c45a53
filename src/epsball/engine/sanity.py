"""Wrong preprocessing looks like a result. Notice accuracy near chance, and look for its cause."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from epsball.core.outputs import predicted
from epsball.core.runs import Block
from epsball.engine.meter import Meter

FEWEST = 16  # inputs; with fewer, a good model can be unlucky
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def near_chance(block: Block, classes: int) -> bool:
    accuracy = float((block.prediction == block.goal.label).float().mean())
    chance = 1 / classes
    noise = math.sqrt(chance * (1 - chance) / len(block))
    return len(block) >= FEWEST and accuracy <= chance + min(0.1, 0.03 + 2 * noise)


def variations(shape: tuple[int, ...], device: torch.device) -> dict[str, Callable[[Tensor], Tensor]]:
    found: dict[str, Callable[[Tensor], Tensor]] = {
        "with values from 0 to 255: use --scale 255": lambda x: x * 255,
        "with values from -1 to 1: use --mean 0.5 --std 0.5": lambda x: x * 2 - 1,
    }
    if len(shape) == 3:
        found["with light and dark swapped: invert the images"] = lambda x: 1 - x
        if shape[1] == shape[2]:
            found["with rows and columns swapped: transpose the images"] = lambda x: x.transpose(2, 3)
    if len(shape) == 3 and shape[0] == 3:
        mean, std = (torch.tensor(each, device=device).view(3, 1, 1) for each in IMAGENET)
        text = " ".join(
            f"--{name} {','.join(map(str, v))}" for name, v in zip(("mean", "std"), IMAGENET, strict=True)
        )
        found[f"with ImageNet's normalisation: use {text}"] = lambda x: (x - mean) / std
        found["with red and blue swapped: give it BGR images"] = lambda x: x.flip(1)
    return found


def likely_cause(block: Block, meter: Meter, may_probe: bool) -> str:
    """`may_probe` allows a few passes outside the bounds, for a job that is about to stop."""
    label, prediction = block.goal.label[:2000], block.prediction[:2000]
    pairs, counts = torch.stack([label, prediction]).unique(dim=1, return_counts=True)
    usual = [(int(counts[pairs[0] == each].max()), each) for each in label.unique()]
    steady = sum(count for count, _ in usual) / len(label)
    if steady > 0.7 and 2 <= len(usual) <= min(len(label) / 3, len(prediction.unique()) * 1.25):
        return (
            "The model tells the classes apart but numbers them otherwise, "
            "so the class order is likely wrong. "
            "Name the model's classes in order with --classes, or renumber the labels."
        )
    if may_probe:
        inputs = torch.linspace(0, len(block) - 1, min(len(block), 48), device=label.device).long()
        x = block.origin[inputs].view(-1, *meter.space.shape)
        scores = {
            text: float(
                (predicted(meter.logits(inputs, vary(x).flatten(1))) == block.goal.label[inputs])
                .float()
                .mean()
            )
            for text, vary in variations(meter.space.shape, x.device).items()
        }
        best = max(scores, key=scores.__getitem__)
        if scores[best] > 0.25 + 1 / meter.reader.classes:
            return f"It gets {scores[best]:.0%} right {best}."
    return (
        "The likely cause is a wrong scale, layout, normalisation (--mean, --std), "
        "class order or set of weights."
    )
