"""The audit against known optima, and against models made to mislead it."""

import numpy as np
import pytest
import torch
from torch import nn
from toys import IMAGE, SIGNAL, TABLE, Apply, Spy, conv_case, linear_case, optimum, size

import epsball

NORMS = ["linf", "l2", "l1", "l0"]


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("shape", "classes"), [(IMAGE, 10), (SIGNAL, 3), (TABLE, 2), (IMAGE, 40)])
def test_a_fixed_radius_breaks_exactly_what_can_be_broken(norm, shape, classes):
    model, x, y = linear_case(shape, classes, inputs=30)
    best = optimum(model, x, y, norm)
    eps = float(best.median()) * 1.01
    spy = Spy(model)
    result = epsball.audit(spy, x, y, eps=eps, norm=norm)
    assert result.fooled[best <= eps * 0.995].all()
    assert not result.fooled[best > eps].any()
    assert size(result.x, x, norm).max() <= eps * (1 + 1e-5)
    assert result.queries.sum() == spy.passes
    assert not codes(result) & {"misleading-gradients", "widened"}


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("shape", "classes"), [(IMAGE, 10), (TABLE, 2), (IMAGE, 40)])
def test_the_smallest_perturbation_is_the_optimum(norm, shape, classes):
    model, x, y = linear_case(shape, classes)
    result = epsball.audit(model, x, y, norm=norm)
    best = optimum(model, x, y, norm)
    torch.testing.assert_close(result.distance.float(), best, rtol=0.01, atol=1e-4)
    assert (model(result.x).argmax(1) != y).all()
    radius = float(best.median()) * 1.02
    assert result.robust_accuracy_at(radius) == (result.distance > radius).double().mean()
    assert result.robust_accuracy_at(0) == result.clean_accuracy


def test_a_fixed_radius_has_no_curve():
    with pytest.raises(epsball.InputError, match="without eps"):
        epsball.audit(*linear_case(), eps=0.1).robust_accuracy_at(0.05)


@pytest.mark.parametrize("norm", NORMS)
def test_a_target_is_reached_and_the_two_audits_agree(norm):
    model, x, y = conv_case()
    smallest = epsball.audit(model, x, y, norm=norm, target=(y + 2) % 5)
    assert torch.equal(model(smallest.x).argmax(1), (y + 2) % 5)
    eps = float(smallest.distance.median()) * 1.1
    fixed = epsball.audit(model, x, y, norm=norm, eps=eps, target=(y + 2) % 5)
    assert torch.equal(fixed.fooled, model(fixed.x).argmax(1) == (y + 2) % 5)
    assert fixed.fooled.sum() >= 6 - (norm == "l0")


def test_whole_pixels_count_once():
    model, x, y = conv_case()
    result = epsball.audit(model, x, y, norm="l0-pixels")
    assert torch.equal(result.distance, (result.x != x).any(1).sum((1, 2)).double())
    assert result.distance.sum() < (result.x != x).sum()
    assert result.fooled.all()


@pytest.mark.parametrize("norm", NORMS)
def test_the_smallest_on_the_grid_is_near_the_grids_own_optimum(norm):
    model, x, _ = linear_case(classes=4, inputs=20)
    images = (x * 255).round().byte()
    y = model(images / 255).argmax(1)
    result = epsball.audit(model, images, y, norm=norm)
    assert result.x.dtype == torch.uint8
    assert (model(result.x / 255).argmax(1) != y).all()
    best, found = optimum(model, images / 255, y, norm), result.distance.float()
    if norm == "l2":  # whole levels cost a little, and most where the change is a level or two
        assert (found <= (best.square() + 240 / 12 / 255**2).sqrt() * 1.02 + 1 / 255).all()
    else:
        torch.testing.assert_close(found, best if norm == "l0" else (best * 255).ceil() / 255)


@pytest.mark.parametrize("options", [{"eps": 0.005}, {"eps": 0.06, "norm": "l2"}, {"norm": "l1"}])
def test_more_effort_is_never_weaker(options):
    model, x, y = conv_case(4)
    quick, standard, thorough = (
        epsball.audit(model, x, y, effort=effort, **options) for effort in ("quick", "standard", "thorough")
    )
    assert (thorough.distance <= standard.distance).all()
    assert (standard.distance <= quick.distance).all()
    assert quick.queries.sum() < standard.queries.sum() <= thorough.queries.sum()


@pytest.mark.parametrize("eps", [0.002, None])
def test_a_thousand_classes_cost_at_most_twice_as_much_as_ten(eps):
    def cost(classes):
        model, x, y = linear_case(classes=classes, inputs=400 if eps else 20)
        radius = eps and float(optimum(model, x, y, "linf").quantile(0.3))
        result = epsball.audit(model, x, y, eps=radius)
        return result.queries[result.unbroken if eps else slice(None)].double().mean()

    assert cost(1000) <= 2 * cost(10)


class Garbled(torch.autograd.Function):
    """The identity, with a gradient that is of no use."""

    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        return gradient.flip(-1).roll(3, -2)


def through_numpy(x):
    return torch.from_numpy(np.round(x.detach().numpy() * 255) / 255)


def under_no_grad(x):
    with torch.no_grad():
        return x * 1


MISLEADING = {
    "saturated": (None, lambda z: z * 1e4, "saturated"),
    "saturated softmax": (None, lambda z: (z * 1e3).softmax(1), "probabilities"),
    "rounding": (lambda x: (x * 255).round() / 255, None, "rounding"),
    "a cast": (lambda x: (x * 255 + 0.5).byte() / 255, None, "outside-autograd"),
    "numpy": (through_numpy, None, "outside-autograd"),
    "numpy without detach": (lambda x: torch.from_numpy(x.numpy().copy()), None, "outside-autograd"),
    "no_grad": (under_no_grad, None, "outside-autograd"),
    "garbled": (Garbled.apply, None, "misleading-gradients"),
    "reversed": (lambda x: 2 * x.detach() - x, None, "misleading-gradients"),
    "zero": (lambda x: x.detach() + 0 * x, None, "misleading-gradients"),
    "scores detached": (None, lambda z: z.detach(), "misleading-gradients"),
}


@pytest.mark.parametrize("name", MISLEADING)
@pytest.mark.parametrize("eps", [3 / 255, None])
def test_a_model_that_misleads_is_noticed_and_broken(name, eps):
    before, after, code = MISLEADING[name]
    model, x, y = conv_case()
    masked = nn.Sequential(Apply(before or (lambda x: x)), model, Apply(after or (lambda z: z)))
    honest, result = (epsball.audit(each, x, y, eps=eps) for each in (model, masked))
    assert code in codes(result)
    with torch.no_grad():
        assert torch.equal(result.fooled, masked(result.x).argmax(1) != y)
    blind = code == "misleading-gradients"
    if eps:
        assert result.fooled.sum() >= honest.fooled.sum() - int(blind) > 3
    else:
        assert result.median_distance <= honest.median_distance * (1.5 if blind else 1.05) + 1 / 255


@pytest.mark.parametrize("kink", [nn.ReLU(), nn.ReLU6(), Apply(lambda h: h.clamp(0, 1))])
def test_dead_units_do_not_pass_for_robustness(kink):
    """The way out is a unit that wakes only when nearly every value has moved the right way."""
    signs = torch.randn(200, generator=torch.Generator().manual_seed(0)).sign()
    hidden, head = nn.Linear(200, 2), nn.Linear(2, 2)
    hidden.weight.data, hidden.bias.data = (
        torch.stack([signs, signs * 0]) / 20,
        torch.tensor([-0.8 - signs.sum() / 40, 0.5]),
    )
    head.weight.data, head.bias.data = torch.tensor([[0.0, 1], [10, 0]]), torch.zeros(2)
    model, x, y = nn.Sequential(hidden, kink, head), torch.full((4, 200), 0.5), torch.zeros(4).long()
    assert epsball.attack(model, x, y, method="pgd", eps=0.1).robust_accuracy == 1
    assert epsball.audit(model, x, y, eps=0.1).robust_accuracy == 0


@pytest.mark.parametrize("eps", [0.01, None])
def test_a_random_model_is_judged_by_most_draws(eps):
    model, x, y = linear_case(classes=3, inputs=20)
    noisy = nn.Sequential(Apply(lambda x: x + 0.02 * torch.randn_like(x)), model)
    result = epsball.audit(noisy, x, y, eps=eps)
    assert "random" in codes(result)
    torch.manual_seed(0)
    share = torch.stack([noisy(result.x).argmax(1) != y for _ in range(200)]).float().mean(0)
    assert (share[result.fooled & (result.distance > 0)] > 0.4).all()
    assert result.fooled[optimum(model, x, y, "linf") < 0.008].all()
    if eps is None:
        assert result.fooled.all()
        # The noise moves the boundary by about 0.0016, and a steady majority lies two of those beyond it.
        assert (result.distance / (optimum(model, x, y, "linf") + 0.0032))[result.right].median() < 1.2


def test_verify_confirms_a_result_and_catches_a_forged_one():
    model, x, y = conv_case()
    result = epsball.audit(model, x, y, eps=0.005)
    check = epsball.verify(result, model, x, y)
    assert check.ok
    assert check.confirmed == check.examples == result.fooled.sum() > 1
    first, second = np.flatnonzero(result.samples.fooled)[:2]
    result.examples[first], result.examples[second] = x[first], 1 - x[second]
    problems = "\n".join(epsball.verify(result, model, x, y).problems)
    assert f"does not fool the model: row {first}" in problems
    assert f"outside the threat model: row {second}" in problems
