"""The named attacks from scores and from labels, against linear models' known optima."""

import numpy as np
import pytest
import torch
from toys import IMAGE, SIGNAL, TABLE, Apply, Spy, linear_case, optimum, size

import epsball
from epsball.attacks.parts.canvas import Canvas
from epsball.attacks.parts.cosines import cosines

INWARD = ["boundary", "hopskipjump", "cgba"]


@pytest.mark.parametrize("shape", [IMAGE, SIGNAL, TABLE])
@pytest.mark.parametrize(
    ("method", "norm", "queries", "slack"),
    [
        ("zoo", "l2", 20_000, 1.2),
        ("boundary", "l2", 1500, 1.35),
        ("hopskipjump", "l2", 1500, 1.25),
        ("hopskipjump", "linf", 1500, 1.55),
        ("cgba", "l2", 1500, 1.25),
        ("rays", "linf", 1200, 1.2),
    ],
)
def test_comes_near_the_optimum_within_its_budget(method, norm, queries, slack, shape):
    model, x, y = linear_case(shape, classes=2, inputs=5)
    spy = Spy(model)
    result = epsball.attack(spy, x, y, method=method, norm=norm, queries=queries)
    ratio = size(result.x, x, norm) / optimum(model, x, y, norm)
    assert (model(result.x).argmax(1) != y).all()
    assert ratio.min() > 0.999
    assert ratio.median() < slack
    assert result.queries.sum() == spy.passes
    assert result.queries.max() <= queries
    assert 0 <= spy.least <= spy.most <= 1


@pytest.mark.parametrize("shape", [IMAGE, SIGNAL, TABLE])
@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("method", ["square", "nes"])
def test_breaks_what_is_well_within_the_radius_and_nothing_beyond(method, norm, shape):
    model, x, y = linear_case(shape, classes=2)
    least = optimum(model, x, y, norm)
    eps = float(least.quantile(0.7))
    result = epsball.attack(
        model, x, y, method=method, norm=norm, eps=eps, queries=700 if method == "square" else 1500
    )
    assert result.fooled[least < eps / 2.2].all()
    assert result.fooled.any()
    assert not result.fooled[least > eps].any()


@pytest.mark.parametrize("basis", ["dct", "pixels"])
def test_simba_takes_orthogonal_steps_and_stops_at_its_first_success(basis):
    model, x, y = linear_case(classes=2)
    result = epsball.attack(model, x, y, method="simba", rate=0.05, basis=basis)
    steps = (result.distance / 0.05) ** 2  # each accepted step adds its square
    assert result.fooled.all()
    assert torch.allclose(steps, steps.round(), atol=0.05)
    assert (result.queries <= 2 * steps + 6).all()


@pytest.mark.parametrize("method", [*INWARD, "zoo", "simba", "nes", "square"])
def test_reaches_a_target_within_other_bounds(method):
    model, x, y = linear_case(SIGNAL)
    spy, x = Spy(torch.nn.Sequential(Apply(lambda x: (x + 30) / 100), model)), 100 * x - 30
    options = {"eps": 60, "norm": "l2"} if method in ("nes", "square") else {}
    queries = 4000 if method == "zoo" else 600
    result = epsball.attack(
        spy, x, y, method=method, target=int(y[0]), bounds=(-30, 70), queries=queries, **options
    )
    assert -30 <= spy.least <= spy.most <= 70
    assert (spy(result.x).argmax(1) == y[0]).all()


@pytest.mark.parametrize("method", INWARD)
def test_starts_from_noise_where_asked_or_where_the_data_has_no_other_class(method):
    model, x, y = linear_case(TABLE, classes=2)
    seen = []

    def predict(rows):
        seen.append(rows.clone())
        return model(rows).argmax(1)

    def copies_sent(start):
        seen.clear()
        assert epsball.attack(predict, x, y, method=method, start=start, queries=100).fooled.all()
        return int((torch.cat(seen)[:, None] == x).all(2).sum())

    assert copies_sent("data") == copies_sent("noise") + len(x)
    assert epsball.attack(predict, x[:1], y[:1], method=method, queries=100).fooled.all()


@pytest.mark.parametrize("method", INWARD)
def test_stops_asking_where_there_is_no_start(method):
    _, x, _ = linear_case(TABLE, inputs=2)
    result = epsball.attack(
        lambda rows: torch.zeros(len(rows), dtype=torch.long), x, method=method, queries=100
    )
    assert not result.fooled.any()
    assert result.queries.max() <= 52


def test_zoo_searches_a_reduced_space_and_then_refines_it():
    model, x, y = linear_case((1, 16, 24), classes=2, inputs=3)

    def rank(**settings):
        result = epsball.attack(model, x, y, method="zoo", side=4, steps=20, rounds=3, **settings)
        assert result.fooled.all()
        return np.linalg.matrix_rank((result.x - x)[:, 0], tol=1e-5).max()

    assert rank() == 4
    assert rank(refine_after=1) > 4


@pytest.mark.parametrize(("method", "options"), [("zoo", {}), ("nes", {"eps": 0.2})])
def test_differences_widen_until_they_show_in_rounded_scores(method, options):
    model, x, y = linear_case(TABLE, classes=2, inputs=4)
    result = epsball.attack(
        lambda rows: model(rows).round(decimals=1), x, y, method=method, width=1e-5, queries=3000, **options
    )
    assert result.fooled.all()


def test_windows_reach_every_cell_and_stay_in_their_row():
    canvas = Canvas.for_shape(IMAGE)
    places = canvas.place(3, 4, 500, torch.Generator().manual_seed(0))
    assert places.unique().tolist() == list(range(240))
    assert (places[..., 3] % 10 - places[..., 0] % 10 == 3).all()
    assert Canvas.for_shape(SIGNAL).window(0.25) == (1, 10)
    assert Canvas.for_shape(TABLE).is_table


def test_cosines_are_orthonormal():
    basis = cosines(torch.arange(7), 7)
    assert torch.allclose(basis @ basis.T, torch.eye(7), atol=1e-6)
