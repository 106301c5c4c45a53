"""The gradient step and its presets: formulas, targets, stopping rules and 8-bit data."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import Spy, conv_case, linear_case, size

import epsball

PRESETS = ["gradient", "fgsm", "rfgsm", "bim", "pgd", "momentum", "apgd"]


def loss_gradient(model, x, classes):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(F.cross_entropy(model(x), classes, reduction="sum"), x)[0]


@pytest.mark.parametrize("inputs", [1, 5, 40])
def test_fgsm_is_exactly_its_formula(inputs):
    model, x, y = conv_case(inputs)
    result = epsball.attack(model, x, y, method="fgsm", eps=0.001)
    assert torch.equal(result.x, (x + 0.001 * loss_gradient(model, x, y).sign()).clamp(0, 1))


def test_fgsm_on_one_input_takes_three_passes():
    model, x, y = conv_case(1)
    spy = Spy(model)
    epsball.attack(spy, x, y, method="fgsm", eps=0.01)
    assert spy.passes == 3


def test_plain_step_goes_up_the_loss_or_down_the_targets():
    model, x, y = conv_case()
    away = epsball.attack(model, x, y, method="gradient", step_size=0.01)
    torch.testing.assert_close(away.x, (x + 0.01 * loss_gradient(model, x, y)).clamp(0, 1))
    target = (y + 1) % 5
    toward = epsball.attack(model, x, y, method="gradient", step_size=0.01, target=target)
    torch.testing.assert_close(toward.x, (x - 0.01 * loss_gradient(model, x, target)).clamp(0, 1))


@pytest.mark.parametrize("method", PRESETS)
def test_one_level_moves_each_value_by_at_most_one(method):
    model, x, y = conv_case()
    images = (x * 255).round().byte().permute(0, 2, 3, 1).numpy()
    result = epsball.attack(model, images, y.numpy(), method=method, eps=1 / 255, stop="strongest")
    assert (result.x.dtype, result.x.shape) == (np.uint8, images.shape)
    assert np.abs(result.x.astype(int) - images).max() == 1
    seen = model(torch.from_numpy(result.x).permute(0, 3, 1, 2) / 255).argmax(1)
    assert np.array_equal(result.fooled, (seen != y).numpy())


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("method", PRESETS[3:])
def test_targets_are_reached(method, norm):
    model, x, y = conv_case()
    result = epsball.attack(model, x, y, method=method, norm=norm, eps=0.2 if norm == "linf" else 2, target=3)
    assert torch.equal(result.fooled, model(result.x).argmax(1) == 3)
    assert result.success_rate >= 0.9
    assert torch.equal(result.x[y == 3], x[y == 3])


def test_targets_by_name_and_least_likely():
    module, x, y = conv_case()
    model = epsball.load_model(module, classes=["ant", "bee", "cat, tabby", "dog", "eel"])

    def targets(target):
        return epsball.attack(model, x, y, method="fgsm", eps=0.1, target=target).samples.target.tolist()

    assert targets("Dog") == [3] * 12
    assert targets("tabby") == [2] * 12
    assert targets(["ant", "eel"] * 6) == [0, 4] * 6
    assert targets("least-likely") == module(x).argmin(1).tolist()
    with pytest.raises(epsball.InputError, match="Did you mean 'dog'"):
        targets("dogg")
    with pytest.raises(epsball.InputError, match="2 targets for 12 inputs"):
        targets([0, 1])
    with pytest.raises(epsball.InputError, match="5 classes"):
        targets(5)


def test_strongest_runs_every_step_and_beats_first():
    model, x, y = conv_case()
    first, strongest = (
        epsball.attack(model, x, y, method="bim", eps=0.1, steps=8, stop=stop)
        for stop in ("first", "strongest")
    )
    assert strongest.queries.min() >= 16 > first.queries[8:].median()
    assert (
        (model(strongest.x).log_softmax(1) < model(first.x).log_softmax(1) + 1e-5).gather(1, y[:, None]).all()
    )


def test_settings_are_used_and_checked():
    model, x, y = linear_case()
    result = epsball.attack(model, x, y, method="bim", eps=0.1, steps=3, step_size=0.001, stop="strongest")
    torch.testing.assert_close(
        size(result.x, x, "linf"), torch.full((12,), 0.003).double(), atol=1e-6, rtol=0
    )
    once, thrice = (epsball.attack(model, x, y, method="pgd", eps=1e-5, restarts=count) for count in (1, 3))
    assert thrice.queries.sum() > 2.5 * once.queries.sum()
    for settings, message in [
        ({"stepz": 3}, "Its settings are steps"),
        ({"steps": 0}, "at least 1"),
        ({"step_size": -1}, "positive"),
        ({"loss": "l2"}, "ce, margin"),
        ({"method": "pdg"}, "The methods are"),
        ({"eps": None}, "needs a radius"),
        ({"norm": "l0", "eps": 3}, "works under linf and l2"),
        ({"access": "labels"}, "needs gradients"),
    ]:
        with pytest.raises(epsball.InputError, match=message):
            epsball.attack(model, x, y, **{"method": "pgd", "eps": 0.1} | settings)
