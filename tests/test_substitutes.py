"""Transfer and extraction: on linear models with known optima, under a spy, and from the command line."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from stand_in import StandIn
from torch import nn
from toys import IMAGE, SIGNAL, Apply, Spy, linear_case, optimum, size

import epsball
from epsball import InputError
from epsball.cli import main
from epsball.engine.opening import intake
from epsball.substitutes import boundary, copying, recipes
from epsball.substitutes.networks import asinh
from epsball.substitutes.student import Lesson

SMALL = (6,)


@pytest.fixture(autouse=True)
def short_lessons(monkeypatch):
    short, whole = Lesson(1, least=10, rate=4e-3), Lesson(1, least=80, rate=4e-3, shift=0)
    for module, names in ((boundary, ["WHOLE", "FOR_EXAMPLES"]), (copying, ["WHOLE"]), (recipes, ["WHOLE"])):
        for name in names:
            monkeypatch.setattr(module, name, whole)
    monkeypatch.setattr(boundary, "BETWEEN", short)
    monkeypatch.setattr(recipes, "BETWEEN", short)


def case(shape=SMALL, classes=3, inputs=260):
    """A model, the outsider's rows, and 60 inputs with labels."""
    model, x, y = linear_case(shape, classes, inputs)
    return model, x[60:], x[:60], y[:60]


@pytest.mark.parametrize("norm", ["linf", "l2", "l1", "l0"])
def test_a_perfect_substitute_breaks_what_can_be_broken(norm):
    model, _, x, y = case((24,), classes=2)
    needed = optimum(model, x, y, norm)
    eps = float(needed.median())
    spy = Spy(model)
    result = epsball.transfer(spy, x, y, eps=eps, norm=norm, substitutes=model, queries=0)
    assert result.fooled[needed < 0.98 * eps + (norm == "l0")].all()
    assert not result.fooled[needed > 1.001 * eps].any()
    assert size(result.x, x, norm).max() <= eps * (1 + 1e-5)
    assert spy.passes == result.queries.sum() == 2 * len(x)
    assert np.isnan(result.noise_rate)


@pytest.mark.parametrize(
    ("held", "recipe", "access"),
    [
        ("seeds", "boundary", "labels"),
        ("seeds", "papernot", "labels"),
        ("pool", "boundary", "scores"),
        ("pool", "knockoff", "labels"),
    ],
)
def test_a_copy_learned_within_the_budget_beats_noise(held, recipe, access):
    model, rows, x, y = case()
    spy, eps = Spy(model), float(optimum(model, x, y, "linf").quantile(0.7))
    data = {held: rows[:20] if held == "seeds" else rows}
    result = epsball.transfer(spy, x, y, eps=eps, queries=300, recipe=recipe, access=access, **data)
    assert spy.passes == result.queries.sum() <= 300 + 2 * len(x)
    assert 0 <= spy.least <= spy.most <= 1
    assert torch.equal(result.fooled, model(result.x).argmax(1) != y)
    assert result.transfer_rate >= max(0.45, result.noise_rate + 0.1)
    assert result.agreement > 0.7  # a third by chance
    spent = [stage.queries for stage in result.evidence.curve]
    assert spent == sorted(set(spent))
    assert spent[-1] == result.training_queries


def test_the_2017_recipe_doubles_three_times_and_then_samples(monkeypatch):
    monkeypatch.setattr(recipes, "RESERVOIR", 25)
    model, rows, x, y = case()
    result = epsball.extract(model, x, y, seeds=rows[:10], queries=138, recipe="papernot")
    assert [stage.queries for stage in result.evidence.curve] == [10, 20, 40, 80, 105, 130]


def test_labelled_data_costs_no_queries_and_targets_are_reached():
    model, rows, x, y = case()
    spy, target = Spy(model), (y + 1) % 3
    result = epsball.transfer(
        spy, x, y, eps=0.25, labelled=(rows, model(rows).argmax(1)), queries=0, target=target
    )
    assert spy.passes == 2 * len(x)
    assert torch.equal(result.fooled, model(result.x).argmax(1) == target)
    assert result.transfer_rate > 0.8


@pytest.mark.parametrize("shape", [IMAGE, SIGNAL])
def test_it_repeats_and_leaves_the_target_and_the_generators_alone(shape):
    model, rows, x, _ = case(shape)
    weights, state = model[1].weight.clone(), torch.get_rng_state()
    with torch.inference_mode():
        first = epsball.transfer(model.train(), x[:9], eps=0.05, seeds=rows[:20], queries=60, steps=3)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert torch.equal(
        first.x, epsball.transfer(model, x[:9], eps=0.05, seeds=rows[:20], queries=60, steps=3).x
    )
    assert torch.equal(weights, model[1].weight)
    assert model.training
    assert model[1].weight.grad is None


def test_a_wave_is_used_where_it_beats_the_copy():
    def striped(x):
        """Class 2 wherever neighbouring columns differ in step, which no clean input does."""
        beat = (x * torch.tensor([1.0, -1] * 5)).mean(3).abs().mean((1, 2))
        return torch.where(beat > 0.012, 2, (x.mean((1, 2, 3)) > 0.5).long())

    x = torch.tensor([0.2, 0.8] * 30).view(-1, 1, 1, 1) + torch.linspace(0, 0.1, 60).view(-1, 1, 1, 1)
    x = x.expand(-1, *IMAGE)
    blind = lambda shape, classes: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))  # noqa: E731
    result = epsball.transfer(
        striped, x[20:], eps=0.02, seeds=x[:20], queries=700, architecture=blind, steps=2
    )
    assert result.evidence.wave
    assert result.transfer_rate == 1
    assert "stripes" in str(result)


def test_the_matrix_says_whose_examples_fool_whom(monkeypatch, tmp_path):
    monkeypatch.setattr(intake, "BLOCK_ROWS", 25)
    model, _, x, y = case((24,), classes=2)
    mirror, spy = nn.Sequential(model, Apply(torch.neg)), Spy(model)
    stranger = nn.Sequential(Apply(lambda x: x.flip(1)), model)
    result = epsball.transfer(spy, x, y, eps=0.1, substitutes=[model, stranger], queries=100)
    same, other, together = result.evidence.makers
    assert same.fools[2].rate == same.fools[0].rate > 0.9
    assert other.fools[1].rate > 0.9 > other.fools[2].rate
    assert together.fools[2].rate == result.transfer_rate
    assert spy.passes == result.queries.sum() <= 100 + 2 * len(x)
    assert "Whose examples fool whom" in result.save(tmp_path).read_text()
    assert epsball.load(tmp_path).summary() == result.summary()
    assert epsball.verify(tmp_path, model, x, y).ok
    assert "order of its classes" in str(epsball.transfer(model, x, y, eps=0.1, substitutes=mirror))


def refusals():
    model, rows, _, _ = case()
    labels, named = model(rows).argmax(1), lambda names: epsball.load_model(model, classes=names)
    yield "what the outsider has", {}
    yield "Set a budget", {"seeds": rows}
    yield "at least 20", {"pool": rows, "queries": 5}
    yield "too few to label 200 seeds", {"seeds": rows, "queries": 100}
    yield "one class", {"seeds": (rows[labels == 0], labels[labels == 0]), "queries": 400}
    yield r"shape \(5,\)", {"seeds": rows[:, :5], "queries": 400}
    yield "--seeds: The inputs run from", {"seeds": rows * 255, "queries": 400}
    yield "has no labels", {"labelled": rows}
    yield "has 5 classes", {"substitutes": linear_case(SMALL, 5)[0]}
    yield "other classes", {"substitutes": named(["b", "a", "c"])}
    yield "no gradients", {"substitutes": lambda x: model(x).argmax(1)}
    yield "cannot take these inputs", {"substitutes": linear_case((7,), 3)[0]}
    yield "has 2 outputs", {"pool": rows, "queries": 50, "architecture": nn.Linear(6, 2)}
    yield "does not work", {"pool": rows, "queries": 50, "architecture": nn.Linear(7, 3)}
    yield "2 GiB", {"pool": rows, "queries": 10**9}
    yield "recipe cannot be", {"pool": rows, "queries": 50, "recipe": "best"}
    yield "no gradients of the target", {"substitutes": model, "access": "gradients"}


@pytest.mark.parametrize(("message", "given"), list(refusals()))
def test_bad_input_is_refused_before_any_query(message, given):
    model, _, x, y = case()
    spy = Spy(model)
    with pytest.raises(InputError, match=message):
        epsball.transfer(epsball.load_model(spy, classes=["a", "b", "c"]), x, y, eps=0.1, **given)
    assert spy.passes == 0


def test_what_only_the_target_can_tell_is_refused_before_training():
    model, rows, x, y = case()
    alike, spy = rows[model(rows).argmax(1) == 0][:10], Spy(model)
    with pytest.raises(InputError, match="gave class 0 to all 10 rows"):
        epsball.transfer(spy, x, y, eps=0.1, seeds=alike, queries=1000)
    assert spy.passes <= len(x) + 18
    with pytest.raises(InputError, match="has 5 classes, and the target 3"):
        epsball.transfer(model, x, y, eps=0.1, substitutes=linear_case(SMALL, 5)[0])


def test_a_server_gets_no_more_than_the_budget_retries_included():
    x, server = torch.rand(50, 6, generator=torch.Generator().manual_seed(0)), StandIn()
    server.fault = lambda number, handler: number == 5 and handler.reply(503, {}, Retry_After=0)
    try:
        result = epsball.transfer(
            epsball.load_model(server.url(), rate=1e4), x[20:], eps=0.2, seeds=x[:20], queries=200
        )
        assert server.rows == result.queries.sum() <= 200 + 2 * 30
        assert result.transfer_rate > 0.7
        with pytest.raises(InputError, match="--total-queries 260"):
            epsball.transfer(
                epsball.load_model(server.url(), total_queries=99), x[20:], eps=0.2, seeds=x[:20], queries=200
            )
        assert server.rows == result.queries.sum()
    finally:
        server.stop()


@pytest.fixture
def shop():
    """A pipeline that goes by a category above all, and its table."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"price": rng.normal(5e4, 1e4, 300), "age": rng.integers(18, 70, 300)})
    frame["colour"] = rng.choice(["blue", "green", "red"], 300)
    y = np.where((frame.colour == "red") | (frame.price > 7e4), "yes", "no")
    front = make_column_transformer((OneHotEncoder(), ["colour"]), remainder=StandardScaler())
    return make_pipeline(front, LogisticRegression()).fit(frame, y), frame.assign(bought=y)


@pytest.mark.parametrize("norm", ["l0", "l2"])
def test_examples_on_a_table_change_a_category_and_keep_the_constraints(shop, norm):
    model, frame = shop
    fixed, x = {"fixed": ["price"]}, frame[240:]
    result = epsball.transfer(
        model,
        x,
        label="bought",
        eps=1,
        norm=norm,
        constraints=fixed,
        seeds=frame[:40].drop(columns="bought"),
        queries=200,
    )
    assert result.transfer_rate > 0.85
    assert not any(each.warning for each in result.findings)
    assert result.x.price.equals(x.price)
    assert (result.fooled == (model.predict(result.x) != x.bought)).all()


def test_a_saved_copy_of_a_pipeline_reads_categories_by_name(shop, tmp_path):
    model, frame = shop
    result = epsball.extract(model, frame, label="bought", queries=150)
    assert result.agreement > 0.9
    result.save(tmp_path)
    assert epsball.load(tmp_path).summary() == result.summary()
    reordered = frame[:80].astype({"colour": pd.CategoricalDtype(["red", "green", "blue"])})
    for copy in (result.model, tmp_path / "copy.pt2"):
        check = epsball.transfer(copy, reordered, label="bought", eps=1, norm="l0", labelled=frame[80:])
        assert check.clean_accuracy > 0.9


NETS = """
import torch
from torch import nn

def target(x):
    return (x.mean((1, 2, 3)) > 0.5).long()

def mine(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, classes))
"""


def test_extract_then_transfer_from_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("nets.py").write_text(NETS)
    rng = np.random.default_rng(0)
    x = (rng.integers(98, 158, (200, 1, 1, 1)) + rng.integers(-5, 6, (200, 1, 8, 8))).astype(np.uint8)
    np.savez("data.npz", x=x, y=(x.mean((1, 2, 3)) > 127.5).astype(int))

    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        return stopped.value.code, *capsys.readouterr()

    status, out, _ = run("extract nets.py:target data.npz --queries 120 --classes dark,<b> --out copy --json")
    assert status == 0
    assert json.loads(out)["agreement"] > 0.9
    assert epsball.load_model("copy/copy.pt2").card.classes == ("dark", "<b>")
    line = "transfer nets.py:target data.npz --eps 40/255 --limit 30 --classes dark,<b> --out out"
    status, out, _ = run(f"{line} --substitute copy/copy.pt2 --fail-under 0.9")
    assert status == 1
    assert "Random changes of the same size" in out
    assert np.load("out/examples.npz")["x"].dtype == np.uint8
    assert "&lt;b&gt;" in Path("out/report.html").read_text()
    assert run("verify out nets.py:target data.npz")[0] == 0
    status, _, err = run(f"{line} --pool data.npz --queries 40 --architecture nets.py:mine")
    assert (status, "Traceback" in err) == (0, False)
    assert run("transfer nets.py:target data.npz --substitute copy/copy.pt2")[0] == 2


@pytest.mark.parametrize("position_decides", [True, False])
def test_rows_are_shifted_only_where_that_keeps_their_class(monkeypatch, position_decides):
    generator, said, asks = torch.Generator().manual_seed(0), [], boundary.bears_shifts
    monkeypatch.setattr(boundary, "bears_shifts", lambda *given: said.append(asks(*given)) or said[-1])
    monkeypatch.setattr(boundary, "WHOLE", Lesson(1, least=80, rate=4e-3))
    patterns = torch.rand(4, 1, 256, generator=generator) if position_decides else torch.arange(4.0) / 4
    patterns = patterns.view(4, 1, -1).expand(4, 1, 256)
    x = 0.8 * patterns.repeat(60, 1, 1) + 0.2 * torch.rand(240, 1, 256, generator=generator)

    def nearest(rows):
        return torch.cdist(torch.as_tensor(rows)[:, 0], 0.8 * patterns[:, 0] + 0.1).argmin(1)

    assert epsball.extract(nearest, x, queries=180).agreement > 0.9
    assert said == [not position_decides]


def test_the_quick_asinh_has_the_values_and_slopes_of_torchs():
    x = torch.tensor([-1e30, -40, -0.3, -0.0, 0, 1e-3, 2, 1e30], requires_grad=True)
    own, theirs = ((each, *torch.autograd.grad(each.sum(), x)) for each in (asinh(x), x.asinh()))
    torch.testing.assert_close(own, theirs)
