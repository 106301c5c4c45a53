"""The audits from scores and from labels."""

import numpy as np
import pytest
import torch
from toys import IMAGE, SIGNAL, TABLE, Spy, conv_case, linear_case, optimum, size

import epsball
from epsball.engine.opening import intake
from epsball.scheduler.blackbox.replies import Replies

ACCESSES = ["scores", "labels"]


def sealed(model, access, spoil=lambda p: p):
    def predict(x):
        logits = model(x.detach()).detach()
        return logits.argmax(1) if access == "labels" else spoil(logits.softmax(1))

    return predict


def top(k):
    return lambda p: p * (p >= p.topk(k).values[:, -1:])


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize(
    ("norm", "shape"),
    [
        ("l2", IMAGE),
        ("l2", SIGNAL),
        ("l2", TABLE),
        ("linf", IMAGE),
        ("linf", TABLE),
        ("l1", SIGNAL),
        ("l0", SIGNAL),
    ],
)
def test_smallest_is_near_the_optimum(access, norm, shape):
    model, x, y = linear_case(shape, inputs=8)
    spy = Spy(model)
    result = epsball.audit(sealed(spy, access), x, y, norm=norm, queries=1000)
    ratio = size(result.x, x, norm) / optimum(model, x, y, norm)
    assert (model(result.x).argmax(1) != y).all()
    assert ratio.min() > 0.999
    assert ratio.median() < (1.1 if access == "scores" else 1.4)
    assert result.queries.sum() == spy.passes
    assert result.queries.max() <= 1000
    assert 0 <= spy.least <= spy.most <= 1


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("norm", ["linf", "l2", "l1", "l0"])
def test_a_fixed_radius_breaks_what_lies_within_it(access, norm):
    model, x, y = linear_case(SIGNAL, inputs=16)
    least = optimum(model, x, y, norm)
    eps = float(least.median()) * 1.3
    result = epsball.audit(sealed(model, access), x, y, norm=norm, eps=eps, queries=1000)
    assert result.fooled[least <= eps / 1.3].all()
    assert not result.fooled[least > eps].any()


@pytest.mark.parametrize("access", ACCESSES)
def test_spends_little_on_inputs_far_out_of_reach(access):
    model, x, y = linear_case(TABLE)
    eps = float(optimum(model, x, y, "linf").min()) / 20
    result = epsball.audit(sealed(model, access), x, y, eps=eps)
    assert result.setup.query_limit == 2500
    assert not result.fooled.any()
    assert result.queries.float().median() < 600


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize("eps", [None, 0.01])
@pytest.mark.parametrize("queries", [3, 8, 31, 95])
def test_any_budget_is_a_hard_limit(access, eps, queries):
    model, x, y = linear_case(TABLE)
    spy = Spy(model)
    result = epsball.audit(sealed(spy, access), x, y, eps=eps, queries=queries)
    assert result.queries.sum() == spy.passes
    assert result.queries.max() <= queries
    assert eps or queries < 8 or result.fooled.all()


@pytest.mark.parametrize("access", ACCESSES)
def test_a_numpy_function_gives_the_same_examples_as_a_tensor_one(access):
    model, x, y = linear_case(TABLE)
    on_tensors = sealed(model, access)

    def on_arrays(rows: np.ndarray):
        return on_tensors(torch.from_numpy(rows)).numpy()

    given = epsball.audit(on_arrays, x.numpy(), y.numpy(), norm="l2", queries=200)
    assert np.array_equal(given.x, epsball.audit(on_tensors, x, y, norm="l2", queries=200).x.numpy())


@pytest.mark.parametrize("access", ACCESSES)
@pytest.mark.parametrize(("norm", "eps"), [("linf", None), ("l2", None), ("l2", 2.0), ("l0-pixels", None)])
def test_eight_bit_examples_reach_a_target_on_the_grid(access, norm, eps):
    model, x, y = conv_case()
    pixels = (x * 255).round().byte()
    result = epsball.audit(
        sealed(model, access), pixels, y, norm=norm, eps=eps, target=int(y[0]), queries=400
    )
    assert result.x.dtype == torch.uint8
    assert (model(result.x / 255).argmax(1) == y[0]).all()


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda p: p, set()),
        (lambda p: p.round(decimals=2), {"rounded-scores"}),
        (lambda p: p.log().round(decimals=2), {"rounded-scores"}),
        (top(1), {"top-scores"}),
        (top(2), {"top-scores"}),
        (lambda p: p.log().masked_fill(top(2)(p) == 0, -torch.inf), {"top-scores"}),
        (lambda p: (1e4 * p.log()).softmax(1), {"saturated-scores"}),
    ],
)
def test_scores_that_hide_something_are_noticed_and_overcome(spoil, expected):
    model, x, y = linear_case(TABLE)
    predict, least = sealed(model, "scores", spoil), optimum(model, x, y, "l2")
    result = epsball.audit(predict, x, y, norm="l2", queries=600)
    assert codes(result) == expected
    assert (result.distance / least).median() < 1.1
    eps = float(least.median())
    assert epsball.audit(predict, x, y, norm="l2", eps=1.3 * eps, queries=600).fooled[least <= eps].all()


def test_flat_scores_are_searched_from_the_boundary():
    model, x, y = linear_case(TABLE)
    steps = torch.tensor([[0.612345, 0.387655], [0.312346, 0.687654]])
    result = epsball.audit(
        lambda rows: steps[(model(rows).argmax(1) == y[0]).long()],
        x[y == y[0]],
        norm="l2",
        eps=1e-4,
        queries=400,
    )
    assert "flat-scores" in codes(result)
    assert "walk along the boundary" in [move.name for move in result.moves]


def test_a_hidden_score_is_read_as_the_most_that_it_could_be():
    shown = torch.tensor([[0.7, 0, 0], [0.4, 0, 0]]).clamp_min(1e-37).log()
    filled = Replies(probabilities=True, step=0, top=1, saturated=False).filled(shown).exp()
    assert torch.allclose(filled, torch.tensor([[0.7, 0.3, 0.3], [0.4, 0.396, 0.396]]), atol=1e-3)


def test_an_input_with_no_start_fails_alone():
    model, x, y = linear_case(TABLE)
    target = torch.where(y == y[0], y[y != y[0]][0], y[0])
    target[3] = 4  # which the model never gives
    result = epsball.audit(sealed(model, "labels"), x, y, norm="l2", target=target, queries=200)
    assert (~result.fooled).nonzero().tolist() == [[3]]
    (finding,) = result.findings
    assert finding.warning
    assert finding.text.startswith("For 1 of the inputs")


def test_starts_are_remembered_from_earlier_blocks(monkeypatch):
    monkeypatch.setattr(intake, "BLOCK_ROWS", 8)
    x = torch.rand(16, 30, generator=torch.Generator().manual_seed(0))

    def predict(rows):  # noise never finds class 1
        return ((rows - x[0]).norm(dim=1) < 0.3).long()

    assert epsball.audit(predict, x, norm="l2", target=1, queries=100).fooled.all()


@pytest.mark.parametrize(("access", "queries"), [("scores", 100), ("labels", 500)])
def test_what_other_inputs_teach_saves_queries(access, queries):
    model, x, _ = linear_case((1, 24, 24), inputs=60)
    layer, seen = model[1], torch.zeros(24, 24)
    seen[4:12, 14:22] = 1
    layer.weight.data *= seen.flatten()
    layer.bias.data = -0.5 * layer.weight.data.sum(1)
    y, predict = model(x).argmax(1), sealed(model, access)
    together = epsball.audit(predict, x, y, norm="l2", queries=queries).distance[:4]
    alone = torch.cat(
        [epsball.audit(predict, x[[i]], y[[i]], norm="l2", queries=queries).distance for i in range(4)]
    )
    assert (together / alone).mean() < 0.8


@pytest.mark.parametrize("access", ACCESSES)
def test_columns_keep_to_their_own_bounds(access):
    model, x, y = linear_case(TABLE)
    x[:, 0] = 0.5
    y, low, high = model(x).argmax(1), torch.zeros(24), torch.ones(24)
    low[0] = high[0] = 0.5
    result = epsball.audit(sealed(model, access), x, y, norm="l2", bounds=(low, high), queries=300)
    assert result.fooled.all()
    assert (result.x[:, 0] == 0.5).all()


@pytest.mark.parametrize("access", ACCESSES)
def test_many_classes(access):
    model, x, y = linear_case(TABLE, classes=200, inputs=6)
    result = epsball.audit(sealed(model, access), x, y, norm="l2", target=int(y[0]), queries=500)
    assert (model(result.x).argmax(1) == y[0]).all()
    assert (result.distance[1:] < 0.8 * (x[1:] - x[0]).norm(dim=1)).all()
