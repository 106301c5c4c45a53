"""The pictures of why attacks work, held against a linear model's known boundaries."""

import dataclasses

import numpy as np
import pytest
import torch
from toys import Spy, linear_case, optimum

import epsball
from epsball.cli.commands.search import add_pictures


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_distances_and_regions_match_a_linear_model(norm):
    model, x, y = linear_case(classes=2, inputs=40)
    best = optimum(model, x, y, norm)
    eps = float(best.median())  # so that half of the inputs have no example, and go by the gradient
    land = epsball.explain(epsball.audit(model, x, y, eps=eps, norm=norm), model, x).landscape
    assert (land.adversarial >= best.numpy() * 0.999).all()
    assert np.median(land.adversarial / best.numpy()) < 1.02
    assert np.median(land.random / land.adversarial) > 8

    middle = len(land.regions) // 2
    assert land.regions[middle, middle] == land.answer == y[land.at]
    first_other = np.argmax(land.regions[middle, middle:] != land.answer) / middle * land.reach
    assert first_other == pytest.approx(land.adversarial[land.at], abs=land.reach / 50)
    assert land.ball[0] == pytest.approx([eps, 0], rel=1e-4)
    if norm == "l2":
        assert np.hypot(*land.ball.T) == pytest.approx(eps, rel=1e-4)


def test_the_pictures_queries_are_counted_apart():
    model, x, y = linear_case()
    spy = Spy(model)
    result = epsball.audit(spy, x, y, eps=0.01)
    assert result.landscape is None
    assert spy.passes == (searched := int(result.queries.sum()))
    epsball.explain(result, spy, x)
    assert int(result.queries.sum()) == searched
    assert spy.passes == searched + result.landscape.queries
    assert 0 <= spy.least < spy.most <= 1


def test_a_query_limit_is_never_passed_for_pictures(capsys):
    model, x, y = linear_case()
    spy = Spy(model)
    result = epsball.audit(spy, x, y, eps=0.01, queries=50)
    with pytest.raises(epsball.InputError, match="limit of 50"):
        epsball.explain(result, spy, x)
    assert add_pictures(result, spy, x, asked=False).landscape is None
    assert not capsys.readouterr().err
    assert add_pictures(result, spy, x, asked=True).landscape is None
    assert "limit of 50" in capsys.readouterr().err
    assert spy.passes == int(result.queries.sum())


def test_a_dear_model_gets_pictures_only_when_asked(monkeypatch):
    monkeypatch.setattr("epsball.workflows.landscape.UNNOTICED", 1)
    model, x, y = linear_case()
    result = epsball.attack(model, x, y, method="fgsm", eps=0.05)
    assert epsball.explain(result, model, x, only_if_cheap=True).landscape is None
    assert epsball.explain(result, model, x).landscape.queries < 330


def test_other_data_is_refused():
    model, x, y = linear_case()
    with pytest.raises(epsball.InputError, match="not the inputs"):
        epsball.explain(epsball.audit(model, x, y, eps=0.05), model, x.flip(0))


@pytest.mark.parametrize(
    "asked", [{"norm": "l0"}, {"eps": 4 / 255, "target": 1}, {"eps": 0.02, "grid": False}]
)
def test_they_reach_the_report_and_the_notebook_and_survive_loading(asked, tmp_path):
    model, x, _ = linear_case()
    x = (x * 255).round().byte().movedim(1, -1).numpy()
    model = epsball.load_model(lambda x, net=model: net(x.movedim(-1, 1)), classes=["<b>", "b", "c", "d"])
    result = epsball.explain(epsball.audit(model, x, effort="quick", **asked), model, x)
    assert "Why it works" in result.save(tmp_path).read_text()
    loaded = epsball.load(tmp_path)
    np.testing.assert_equal(dataclasses.asdict(loaded.landscape), dataclasses.asdict(result.landscape))
    shown = loaded._repr_html_()
    assert "along a random one" in shown
    assert 'class="exhibit"' in shown
    assert "&lt;b&gt;" in shown


def test_a_notebook_gets_a_table_a_gallery_and_no_global_style():
    model, x, y = linear_case()
    shown = epsball.audit(model, x, y, eps=0.2)._repr_html_()
    assert "<td>Robust accuracy, at most</td><td><b>0%</b>" in shown
    assert shown.count('class="exhibit"') == 4
    style = shown[: shown.index("</style>")]
    depths = torch.tensor([(c == "{") - (c == "}") for c in style.strip()]).cumsum(0)
    assert style.startswith("<style>.epsball {")
    assert int((depths[len("<style>.epsball {") :] == 0).sum()) == 1
