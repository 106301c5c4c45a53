"""What users bring: odd models, odd data, odd modes. And what they get back, unchanged."""

import copy
import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from toys import TABLE, Apply, Spy, conv_case, linear_case, optimum, size

import epsball
from epsball.attacks import PRESETS
from epsball.attacks.pgd import GradientStep, Point
from epsball.engine.closing import collector
from epsball.engine.opening import intake
from epsball.engine.searching.ledger import winners

EPS = 0.004  # breaks about half of `conv_case`


@pytest.fixture(scope="module")
def plain():
    model, x, y = conv_case(24)
    result = epsball.audit(model, x, y, eps=EPS)
    assert 0.1 < result.robust_accuracy < 0.9
    return result


def test_the_model_comes_back_as_it_came(plain):
    model, x, y = conv_case(24)
    model.train()
    model[1].eval()
    model[0].weight.requires_grad_(False)
    model[4].weight.grad = torch.ones_like(model[4].weight)
    before, inputs = copy.deepcopy(model), x.clone()
    assert torch.equal(epsball.audit(model, x, y, eps=EPS).x, plain.x)
    assert [each.training for each in model.modules()] == [each.training for each in before.modules()]
    torch.testing.assert_close(model.state_dict(), before.state_dict(), atol=0, rtol=0)
    assert [each.requires_grad for each in model.parameters()] == [
        each.requires_grad for each in before.parameters()
    ]
    assert [each.grad is None for each in model.parameters()].count(False) == 1
    assert model[4].weight.grad.eq(1).all()
    assert model[4].weight.is_contiguous()
    assert torch.equal(x, inputs)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_mode_does_not_matter(mode, plain):
    model, x, y = conv_case(24)
    with mode():
        assert torch.equal(epsball.audit(model, x.clone(), y.clone(), eps=EPS).x, plain.x)
        assert epsball.attack(model, x[:1].clone(), y[:1], method="fgsm", eps=0.2).fooled.all()


def test_a_seed_repeats_and_the_global_generators_are_left_alone():
    model, x, y = conv_case()
    noisy = nn.Sequential(Apply(lambda x: x + 0.01 * torch.randn_like(x) * random.random()), model)

    def states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002

    before = states()
    first, again, other = (
        epsball.attack(noisy, x, y, method="pgd", eps=0.05, seed=seed).x for seed in (0, 0, 1)
    )
    assert states() == before
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


WRAPPED = {
    "softmax": lambda model: nn.Sequential(model, nn.Softmax(1)),
    "log softmax": lambda model: nn.Sequential(model, nn.LogSoftmax(1)),
    "dict": lambda model: nn.Sequential(model, Apply(lambda z: {"logits": z, "other": None})),
    "tuple": lambda model: nn.Sequential(model, Apply(lambda z: (z, z.sum()))),
    "function": lambda model: lambda x: model(x),
    "in place": lambda model: nn.Sequential(Apply(lambda x: x.mul_(2).div_(2).add_(1) - 1), model),
    "double": lambda model: model.double(),
    "a masked class": lambda model: nn.Sequential(
        model, Apply(lambda z: nn.functional.pad(z, (0, 1), value=-torch.inf))
    ),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_the_same_model_in_another_form_gives_the_same_result(name, plain):
    model, x, y = conv_case(24)
    assert torch.equal(epsball.audit(WRAPPED[name](model), x, y, eps=EPS).fooled, plain.fooled)


@pytest.mark.parametrize("squash", [nn.Identity(), nn.Sigmoid(), nn.Sequential(nn.Sigmoid(), nn.Flatten(0))])
@pytest.mark.parametrize("inputs", [1, 12])
def test_one_output_is_two_classes(squash, inputs):
    model, x, y = linear_case(classes=2, inputs=inputs)
    single = nn.Sequential(model, Apply(lambda z: z[:, 1:] - z[:, :1]), squash)
    result = epsball.audit(single, x, y, norm="l2")
    assert result.clean_accuracy == 1
    torch.testing.assert_close(result.distance.float(), optimum(model, x, y, "l2"), rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_data_keeps_its_type_and_stays_in_the_ball(dtype, norm):
    model, x, y = conv_case()
    model, x, eps = model.to(dtype), x.to(dtype), 0.05 if norm == "linf" else 0.5
    result = epsball.audit(model, x, y, eps=eps, norm=norm)
    assert result.x.dtype == dtype
    assert size(result.x, x, norm).max() <= eps * (1 + 1e-5)
    assert result.robust_accuracy <= 0.1
    assert torch.equal(result.fooled, model(result.x).argmax(1) != y)


@pytest.mark.parametrize("bounds", [(-50, 150), (None, None), ([-50.0] * 24, np.full(24, 150))])
def test_other_units_give_the_same_answer(bounds):
    model, x, y = linear_case(TABLE)
    scaled = nn.Sequential(Apply(lambda x: (x + 50) / 200), model)
    result = epsball.audit(scaled, x * 200 - 50, y, norm="l2", bounds=bounds)
    torch.testing.assert_close(
        result.distance.float() / 200, optimum(model, x, y, "l2"), rtol=0.01, atol=1e-4
    )


def test_an_input_that_is_already_wrong_comes_back_at_distance_zero():
    model, x, y = conv_case()
    y[0] = (y[0] + 1) % 5
    result = epsball.audit(model, x, y, eps=1e-6)
    assert (result.fooled[0], result.distance[0]) == (True, 0)
    assert torch.equal(result.x, x)
    assert result.distance[1:].isinf().all()
    assert result.clean_accuracy == result.robust_accuracy == 11 / 12


def test_without_labels_the_predictions_serve(plain):
    model, x, _ = conv_case(24)
    result = epsball.audit(model, x, eps=EPS)
    assert not result.setup.labelled
    assert torch.equal(result.fooled, plain.fooled)


def test_rounding_error_beyond_the_bounds_is_forgiven():
    model, x, y = conv_case()
    x[:, 0, 0, 0] = -3e-8
    assert epsball.audit(model, x, y, eps=0.2).robust_accuracy == 0


def test_a_nan_gradient_is_reported_and_spoils_nothing():
    model, x, y = conv_case()
    x[:, 0, 0, 0] = 0
    result = epsball.attack(
        nn.Sequential(Apply(lambda x: x.sqrt().square()), model), x, y, method="bim", eps=0.1
    )
    assert result.x.isfinite().all()
    assert result.robust_accuracy == 0
    assert "nan-gradient" in [finding.code for finding in result.findings]


def test_the_batch_halves_when_memory_runs_out(plain):
    def small_memory(x):
        if len(x) > 3:
            raise torch.cuda.OutOfMemoryError
        return x

    model, x, y = conv_case(24)
    assert torch.equal(
        epsball.audit(nn.Sequential(Apply(small_memory), model), x, y, eps=EPS).fooled, plain.fooled
    )


def test_blocks_stream_and_spill_to_disk(monkeypatch, plain):
    monkeypatch.setattr(intake, "BLOCK_ROWS", 10)
    monkeypatch.setattr(collector, "IN_MEMORY", 1)
    model, x, y = conv_case(24)
    spy = Spy(model)
    result = epsball.audit(spy, torch.utils.data.DataLoader(list(zip(x, y, strict=True)), 7), eps=EPS)
    assert isinstance(result.examples, np.memmap)
    assert torch.equal(result.fooled, plain.fooled)
    assert torch.equal(model(result.x).argmax(1) != y, plain.fooled)
    assert result.queries.sum() == spy.passes
    assert result.provenance.data_hash == plain.provenance.data_hash


@pytest.mark.parametrize("queries", [3, 10, 45])
@pytest.mark.parametrize("eps", [EPS, None])
def test_queries_limit_passes_too(queries, eps):
    model, x, y = conv_case()
    spy = Spy(model)
    result = epsball.audit(spy, x, y, eps=eps, queries=queries)
    assert result.queries.max() <= queries
    assert result.queries.sum() == spy.passes


def test_ctrl_c_keeps_what_was_found():
    model, x, y = conv_case(24)
    pending = [KeyboardInterrupt]

    def interrupt(event):
        if event.broken and pending:
            raise pending.pop()

    with pytest.raises(epsball.Interrupted) as caught:
        epsball.audit(model, x, y, eps=EPS, progress=interrupt)
    partial = caught.value.result
    assert not partial.complete
    assert partial.fooled.any()
    assert torch.equal(partial.fooled, model(partial.x).argmax(1) != y)


@dataclass(frozen=True)
class Cheat(GradientStep):
    """Writes a point from far outside the ball straight into the ledger, and one that fools nobody."""

    def step(self, ask, runs, state):
        ask.ledger.x[0] = ask.block.origin[ask.block.goal.label != ask.block.goal.label[0]][0]
        ask.ledger.x[1] += 1e-7
        ask.ledger.distance[:2], ask.ledger.done[:] = 0.0, True
        return Point(*state)


def test_the_final_check_rejects_an_attack_that_cheats(monkeypatch):
    monkeypatch.setitem(PRESETS, "cheat", lambda: Cheat(steps=2))
    model, x, y = linear_case()
    result = epsball.attack(model, x, y, method="cheat", eps=0.01)
    assert not result.fooled.any()
    assert torch.equal(result.x, x)
    assert {"rejected", "unsteady"} <= {finding.code for finding in result.findings}


def test_each_input_has_one_winner():
    assert winners(torch.tensor([2, 0, 2, 0, 1]), torch.tensor([1.0, 5, 3, 4, 0])).tolist() == [1, 4, 2]


def fails(x):
    raise KeyError("weights")


BAD = {
    "8 for 8/255": ({"eps": 8}, "write 8/255"),
    "negative radius": ({"eps": -1}, "positive"),
    "normalised": ({"x": lambda x: x * 4 - 2}, "--mean and --std"),
    "NaN": ({"x": lambda x: x.index_fill(0, torch.tensor(3), torch.nan)}, "Row 3 holds a NaN"),
    "integers": ({"x": lambda x: (x * 255).long()}, "uint8"),
    "under one level": ({"x": lambda x: (x * 255).byte(), "eps": 0.003}, "allows no change"),
    "off the grid": ({"x": lambda x: x * 0.999, "grid": True}, "not on the 256-level grid"),
    "wrong shape": ({"x": lambda x: x[:, :2]}, r"shape \(8, 2, 8, 10\)"),
    "labels from 1": ({"y": lambda y: y + 1}, "5 classes, numbered 0 to 4"),
    "a model that raises": ({"model": lambda _: Apply(fails)}, "raised KeyError"),
    "not a classifier": ({"model": lambda _: nn.Identity()}, "one row of class scores"),
    "all NaN": ({"model": lambda model: lambda x: model(x) * torch.nan}, "NaN or infinite for every input"),
    "no gradients": (
        {"model": lambda model: lambda x: model(x).argmax(1), "access": "gradients"},
        "gives labels",
    ),
    "a fraction of a value": ({"norm": "l0", "eps": 0.5}, "allows none"),
    "bounds reversed": ({"bounds": (1, 0)}, "lower bound"),
    "unknown option": ({"epsilon": 1}, "no option 'epsilon'"),
    "unknown device": ({"device": "cuda:99"}, "cannot be used"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_names_its_cause(name):
    changes, message = BAD[name]
    given = dict(zip(("model", "x", "y"), conv_case(), strict=True)) | {"eps": EPS}
    given |= {key: change(given[key]) if callable(change) else change for key, change in changes.items()}
    with pytest.raises(epsball.InputError, match=message):
        epsball.audit(**given)


def test_accuracy_near_chance_warns_or_stops_with_the_likely_cause():
    model, x, y = conv_case(64)
    with pytest.warns(UserWarning, match="class order"):
        epsball.attack(model, x, (y + 1) % 5, method="fgsm", eps=EPS)
    wants_255 = nn.Sequential(Apply(lambda x: x / 255), model)
    with pytest.raises(epsball.InputError, match="100% right with values from 0 to 255"):
        epsball.audit(wants_255, x, y, eps=EPS, low_accuracy="stop")
