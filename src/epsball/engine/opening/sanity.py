"""A wrong set-up looks like a result. Notice what is amiss with a model's first answers, and why."""

import math
import warnings
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from epsball.core.errors import InputError
from epsball.core.model import Card
from epsball.core.outputs import predicted
from epsball.core.result import Finding
from epsball.core.runs import Block
from epsball.core.source import Batch
from epsball.engine.judge import DRAWS
from epsball.engine.meter import Meter
from epsball.engine.opening.contact import Contact

FEWEST = 16  # inputs; with fewer, a good model can be unlucky
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def about_model(contact: Contact, meter: Meter, card: Card) -> Iterator[Finding]:
    yield from (Finding(*note) for note in contact.notes)
    if card.classes and meter.reader.kind != "labels" and len(card.classes) != meter.reader.classes:
        what = "class names" if meter.model.card.classes else "class folders"
        raise InputError(
            f"There are {len(card.classes)} {what}, and the model has {meter.reader.classes} outputs. "
            "Name the model's classes with --classes, one for each output and in order."
        )
    if meter.feed is not meter.space.layout:
        layout = "channels first" if meter.feed.value == "as given" else meter.feed.value
        yield Finding(
            "layout", f"The model did not take the images as they are stored, so it got them {layout}."
        )
    if contact.random and meter.limit is not None and meter.limit < 6 * DRAWS:
        raise InputError(f"The model is random, so a check takes {DRAWS} queries. Allow {6 * DRAWS} or more.")
    if contact.random and not meter.model.varied:
        averaged = " Gradients were averaged over several draws." if contact.access == "gradients" else ""
        yield Finding(
            "random",
            "The model answers the same input differently each time. An input counts as wrong or fooled "
            f"only if it is so in most of {DRAWS} fresh draws.{averaged}",
        )


def about_outputs(block: Block, batch: Batch, first: bool) -> Iterator[Finding]:
    unusable = (block.prediction < 0).nonzero()[:, 0]
    if first and len(unusable) == len(block):
        raise InputError(
            "The model's output is NaN or infinite for every input. Check its weights, and --std."
        )
    if len(unusable):
        yield Finding(
            "nan-output",
            f"The model's output is NaN or infinite for some inputs, such as row "
            f"{batch.rows[int(unusable[0])]}. They count as wrong, never as fooled.",
            warning=True,
        )


def about_accuracy(block: Block, meter: Meter, mode: str) -> Iterator[Finding]:
    if mode == "ignore" or not near_chance(block, meter.reader.classes):
        return
    right = int((block.prediction == block.goal.label).sum())
    cause = likely_cause(
        block, meter, mode == "stop" and meter.model.queries is None and block.bounds is None
    )
    text = f"The model gets {right} of {len(block)} clean inputs right, which is near chance. {cause}"
    if mode == "stop":
        raise InputError(f"{text} To go on as it is, add --allow-low-accuracy.")
    warnings.warn(text, stacklevel=2)
    yield Finding("low-accuracy", text, warning=True)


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
