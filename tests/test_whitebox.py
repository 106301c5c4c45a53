"""What is particular to each white-box method, against a linear model's known optimum."""

import pytest
import torch
from torch import nn
from toys import IMAGE, SIGNAL, TABLE, Apply, Spy, conv_case, linear_case, optimum, size

import epsball
from epsball.attacks.apgd import checkpoints
from epsball.attacks.apgd_l1 import sparse_sign, stage
from epsball.attacks.parts.constant import Trial
from epsball.report.search.tallies import stages

# Method, norm, settings, and how far above the optimum it may end.
MINIMISERS = [
    ("lbfgs", "l2", {}, 1.01),
    ("cw", "l2", {"steps": 200}, 1.02),
    ("deepfool", "l2", {}, 1.01),
    ("deepfool", "linf", {}, 1.01),
    ("ddn", "l2", {}, 1.01),
    ("fmn", "linf", {}, 1.01),
    ("fmn", "l2", {}, 1.01),
    ("fmn", "l1", {}, 1.05),
    ("fmn", "l0", {}, 1),
    ("fab", "linf", {"steps": 30}, 1.01),
    ("fab", "l2", {"steps": 30}, 1.01),
    ("fab", "l1", {"steps": 30}, 1.01),
    ("sigma-zero", "l0", {"steps": 200}, 1),
]
each_minimiser = pytest.mark.parametrize(
    ("method", "norm", "settings", "slack"), MINIMISERS, ids=[f"{row[0]}-{row[1]}" for row in MINIMISERS]
)


def confident_case(shape, classes):
    """Where the logits are small, cross-entropy's own minimiser lies between the rivals, off the optimum."""
    model, x, y = linear_case(shape, classes)
    for parameter in model.parameters():
        parameter.data *= 20
    return model, x, y


def case_for(method, shape, classes):
    return (confident_case if method == "lbfgs" and classes > 2 else linear_case)(shape, classes)


def assert_near(result, x, best, norm, slack, unit=1.0):
    ratio = size(result.x, x, norm) / (best * (1 if norm == "l0" else unit))
    assert result.fooled.all()
    assert ratio.min() > 0.999
    assert ratio.median() <= slack


@each_minimiser
@pytest.mark.parametrize(("shape", "classes"), [(IMAGE, 4), (SIGNAL, 2)])
def test_reaches_the_optimum(method, norm, settings, slack, shape, classes):
    model, x, y = case_for(method, shape, classes)
    result = epsball.attack(model, x, y, method=method, norm=norm, **settings)
    assert_near(result, x, optimum(model, x, y, norm), norm, slack)


@each_minimiser
@pytest.mark.parametrize(("low", "width"), [(-300.0, 1000.0), (0.0, 0.001)])
def test_scales_with_the_bounds(method, norm, settings, slack, low, width):
    model, x, y = case_for(method, TABLE, 3)
    spy, moved = Spy(nn.Sequential(Apply(lambda x: (x - low) / width), model)), low + width * x
    result = epsball.attack(spy, moved, y, method=method, norm=norm, bounds=(low, low + width), **settings)
    assert_near(result, moved, optimum(model, x, y, norm), norm, slack, width)
    assert low <= spy.least < spy.most <= float(torch.tensor(low + width))


@each_minimiser
def test_reaches_the_least_likely_class(method, norm, settings, slack):
    model, x, y = conv_case(6)
    target = model(x).argmin(1)
    result = epsball.attack(model, x, y, method=method, norm=norm, target=target, **settings)
    assert torch.equal(model(result.x).argmax(1), target)


@each_minimiser
def test_a_fixed_column_stays_and_a_flat_model_is_not_broken(method, norm, settings, slack):
    model, x, y = linear_case(TABLE, 3)
    low, high = torch.zeros(TABLE), torch.ones(TABLE)
    x[:, 0] = low[0] = high[0] = 0.5
    brief = {"method": method, "norm": norm, "bounds": (low, high), "steps": 30}
    result = epsball.attack(model, x, **brief)
    assert result.fooled.any()
    assert (result.x[:, 0] == 0.5).all()

    flat = Spy(Apply(lambda x: 0 * x[:, :3] + torch.tensor([1.0, 0, 0])))
    assert not epsball.attack(flat, x, torch.zeros_like(y), **brief).fooled.any()
    assert 0 <= flat.least <= flat.most <= 1


@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize(("method", "norm"), [("apgd", "linf"), ("apgd", "l2"), ("apgd-l1", "l1")])
@pytest.mark.parametrize("loss", ["ce", "dlr", "margin"])
def test_apgd_breaks_what_can_be_broken(method, norm, loss, classes):
    model, x, y = linear_case(classes=classes, inputs=24)
    best = optimum(model, x, y, norm)
    eps = float(best.median()) * 1.1
    fooled = epsball.attack(model, x, y, method=method, norm=norm, eps=eps, loss=loss).fooled
    assert not fooled[best > eps].any()
    assert fooled.sum() >= 0.9 * (best < eps / 1.05).sum()


def test_apgd_judges_progress_at_the_published_steps():
    assert checkpoints(100) == {22: 22, 41: 19, 57: 16, 70: 13, 80: 10, 87: 7, 93: 6, 99: 6}


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_apgd_halves_its_step_to_find_a_peak_inside_the_ball(norm):
    model = Apply(lambda x: torch.stack([x[:, 0] * 0 + 1e-4, -(x - 0.53).square().sum(1)], 1))
    x, y = torch.full((4, 6), 0.5), torch.zeros(4, dtype=torch.long)
    found = epsball.attack(model, x, y, method="apgd", norm=norm, eps=0.3, stop="strongest").x
    assert (found - 0.53).abs().max() < 0.01


def test_apgd_l1_steps_are_sparse_and_its_radius_shrinks():
    steps = sparse_sign(torch.tensor([[1.0, -5, 3, 0], [2, 0, 0, 0]]), torch.tensor([[2.0], [3.0]]))
    assert steps.tolist() == [[0, -0.5, 0.5, 0], [1, 0, 0, 0]]
    assert [stage(step, 10)[0] for step in range(10)] == [3, 3, 3, 2, 2, 2, 1, 1, 1, 1]


def test_apgd_l1_returns_no_point_from_its_wider_stages():
    model, x, y = linear_case()
    result = epsball.attack(model, x, y, method="apgd-l1", eps=0.5, stop="strongest")
    assert size(result.x, x, "l1").tolist() == pytest.approx([0.5] * len(x), rel=1e-3)


def test_the_constant_is_searched_for_each_input():
    needed = torch.tensor([[0.003], [40.0]])
    trial = Trial.first(torch.ones(2, 1))
    for step in range(40):  # a flat objective ends each round at its second look
        trial = trial.after(torch.ones(2, 1), trial.constant - needed, step, steps=10, tolerance=1e-3)
    assert trial.rounds.isinf().all()
    assert ((trial.low <= needed) & (needed < trial.high) & (trial.high <= 1.001 * needed)).all()
    assert torch.equal(trial.constant, trial.high)


@pytest.mark.parametrize("settings", [{}, {"constant": 1e-4}])
def test_cw_wins_by_its_confidence_and_little_more(settings):
    model, x, y = linear_case(classes=2)
    logits = model(epsball.attack(model, x, y, method="cw", confidence=3, steps=200, **settings).x)
    lead = logits[range(len(y)), 1 - y] - logits[range(len(y)), y]
    assert 3 <= lead.min() <= lead.max() < 3.1


@pytest.mark.parametrize("method", ["deepfool", "fab"])
def test_the_nearest_class_need_not_be_the_runner_up(method):
    weight = torch.tensor([[0.0, 0], [1, 0], [0, 20]])
    model = Apply(lambda x: (x - 0.5) @ weight.T + torch.tensor([0, -0.3, -2]))
    x = torch.full((1, 2), 0.5)
    distance = {
        count: float(epsball.attack(model, x, [0], method=method, norm="l2", candidates=count).distance[0])
        for count in (1, 2)
    }
    assert distance == pytest.approx({1: 0.3, 2: 0.1}, rel=0.01)


@pytest.mark.parametrize(
    ("method", "most"), [("ddn", 140), ("fmn", 140), ("deepfool", 25), ("cw", 4500), ("lbfgs", 600)]
)
def test_converged_runs_end_early(method, most):
    assert epsball.attack(*linear_case(), method=method, norm="l2").queries.max() <= most


def test_autoattack_is_exact_on_a_linear_model_and_books_every_stage():
    model, x, y = linear_case(TABLE, classes=3)
    best = optimum(model, x, y, "linf")
    eps = float(best.median()) * 1.01
    result = epsball.attack(model, x, y, method="autoattack", eps=eps)
    assert torch.equal(result.fooled, best < eps)
    assert [move.name for move in result.moves] == ["APGD-CE", "APGD-T", "FAB-T", "Square"]
    left = int((best > eps).sum())
    # For each survivor: two targets of 100 steps at three passes, then 5,000 queries and the start.
    assert [move.passes for move in result.moves[2:]] == [left * 600, left * 5001]
    assert stages(result)[-1].accuracy == result.robust_accuracy == left / len(x)


def test_autoattack_breaks_a_model_without_gradients_in_its_last_stage():
    model, x, y = linear_case()
    rounded = nn.Sequential(Apply(lambda x: (x * 255).round() / 255), model)
    result = epsball.attack(
        rounded, x, method="autoattack", eps=2 * float(optimum(model, x, y, "linf").max())
    )
    assert result.fooled.all()
    assert result.moves[-1].broken > 0


@pytest.mark.parametrize("grid", [None, True])
def test_autoattack_is_continuous_unless_asked(grid):
    model, x, _ = linear_case()
    result = epsball.attack(model, (x * 255).byte(), method="autoattack", norm="l2", eps=1, grid=grid)
    assert result.fooled.all()
    assert result.x.dtype == (torch.uint8 if grid else torch.float32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eps": None}, "needs a radius"),
        ({"norm": "l1"}, "linf and l2"),
        ({"target": 1}, "no targeted form"),
        ({"steps": 5}, "Leave out steps"),
        ({"stop": "strongest"}, "Leave out stop"),
        ({"access": "scores"}, "needs gradients"),
    ],
)
def test_autoattack_refuses_what_would_not_be_the_standard(options, message):
    with pytest.raises(epsball.InputError, match=message):
        epsball.attack(*linear_case(), method="autoattack", **{"eps": 0.1} | options)
