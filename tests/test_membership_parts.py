"""The statistics, the shadows' design, made-up records and the recipe's hash, each against a known answer."""

import functools
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from privacy_cases import people, records, ridge
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

import epsball
from epsball.core.model import Card
from epsball.data import open_data
from epsball.models.loading import code
from epsball.privacy.answers.asking import Asked
from epsball.privacy.answers.form import arranged, margin
from epsball.privacy.attacks import calibrated, panel
from epsball.privacy.attacks.difficulty import ridge_left_out
from epsball.privacy.evidence import metrics
from epsball.privacy.records.formats import Format
from epsball.privacy.shadows.design import Design, portion
from epsball.privacy.shadows.fingerprint import Fingerprint
from epsball.privacy.shadows.synthesis import SURE, synthesise


def test_figures_match_scikit_learn_with_ties():
    generator = np.random.default_rng(0)
    inside, outside = generator.normal(1, 1, 500).round(1), generator.normal(0, 1, 700).round(1)
    truth, scores = np.arange(1200) < 500, np.concatenate([inside, outside])
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    found = metrics.found_at(inside, outside, 0.01)
    assert found.share == pytest.approx(true[false <= 0.01].max())
    assert found.false_positives <= 7
    assert metrics.auc(inside, outside) == pytest.approx(roc_auc_score(truth, scores))


def test_equal_scores_are_a_coin_flip():
    same = np.ones(400)
    assert metrics.auc(same, same) == 0.5
    assert metrics.found_at(same, same, 0.01).members == 0


@pytest.mark.parametrize(("rate", "least"), [(0.01, 300), (0.001, 3000)])
def test_a_rate_that_the_data_cannot_support_is_declined(rate, least):
    assert metrics.found_at(np.ones(50), np.zeros(least - 1), rate) is None
    assert metrics.found_at(np.ones(50), np.zeros(least), rate).share == 1


@pytest.mark.parametrize("gap", [0, 2.5])
def test_the_interval_covers_the_true_share(gap):
    generator, truth = np.random.default_rng(1), stats.norm.sf(stats.norm.isf(0.01) - gap)
    draws = ((generator.normal(gap, 1, 2000), generator.normal(0, 1, 600)) for _ in range(150))
    low, high = np.array([metrics.found_at(*sides, 0.01).interval for sides in draws]).T
    assert ((low <= truth) & (truth <= high)).mean() >= 0.94
    assert np.median(high - low) < (0.3 if gap else 0.03)


def test_the_margin_does_not_round_off():
    logs = torch.tensor([[0.0, 40, 0], [0, 50, 0]]).double().log_softmax(1).float()
    assert margin(arranged(logs, torch.tensor([1, 1]))) == pytest.approx([40 - np.log(2), 50 - np.log(2)])


def test_many_classes_keep_their_margin():
    logs, y = torch.randn(5, 300, generator=torch.Generator().manual_seed(0)).log_softmax(1), torch.arange(5)
    own = logs[y, y].exp().double()
    assert margin(arranged(logs, y)) == pytest.approx((own / (1 - own)).log().numpy(), abs=1e-4)


def test_lira_nears_the_true_ratio():
    generator = np.random.default_rng(2)
    centre, inside = generator.normal(0, 3, 300), (np.arange(400)[:, None] + np.arange(300)) % 2 == 0
    reference = calibrated.Reference.of(centre + 2 * inside + generator.normal(size=inside.shape), inside)
    margin = centre + generator.uniform(0, 2, 300)
    assert calibrated.lira(margin, reference) == pytest.approx(2 * (margin - centre) - 2, abs=0.8)


@pytest.mark.parametrize("shadows", [4, 6])
def test_the_learned_attack_works_from_few_shadows(shadows):
    generator, count = np.random.default_rng(0), 2000
    ease, member = generator.normal(size=count), np.arange(count) < count // 2
    inside = (
        np.repeat(generator.random((shadows // 2, count)) < 0.5, 2, 0) ^ (np.arange(shadows) % 2 > 0)[:, None]
    )

    def answers(seen):
        lead = ease + 0.4 * seen + 0.2 * generator.normal(size=seen.shape)
        return -np.logaddexp(0, np.stack([-lead, lead], -1))

    trained = SimpleNamespace(
        answers=answers(inside), inside=inside, y=np.zeros(count, int), online=True, real=True
    )
    trained.rounds = lambda: np.arange(shadows).reshape(-1, 2).tolist()
    scores = panel.with_shadows(answers(member), ~member, lambda values, _: values, trained, 0).scores
    assert roc_auc_score(member, scores["learned"]) > roc_auc_score(member, scores["lira"]) - 0.02 > 0.8


def test_ridge_leaves_each_record_out():
    x, y = (each.numpy() for each in records(30, 0, 5))
    padded = np.column_stack([x, np.full(30, 30.0)])
    weights = np.linalg.solve(padded[1:].T @ padded[1:] + 9 * np.eye(6), padded[1:].T @ np.eye(4)[y[1:]])
    assert ridge_left_out(x, y)[0].numpy() == pytest.approx(padded[0] @ weights, abs=1e-3)


@pytest.mark.parametrize("wanted", [10, 100, 150, 180, 290])
def test_every_round_has_each_record_in_and_out(wanted):
    design, y = Design([(np.arange(300), portion(300, wanted))], 0), np.arange(300) % 3
    counts = np.bincount(
        np.concatenate([design.rows(number, y) for number in range(design.round)]), minlength=300
    )
    assert 0 < counts.min() <= counts.max() < design.round <= 4


def table_format():
    source = open_data(people(200, 0), card=Card(""), label="outcome")
    x = torch.from_numpy(source.records.cells)
    return x, Format.of(x, source.records.table)


def test_made_up_records_are_valid():
    (x, form), generator = table_format(), torch.Generator().manual_seed(0)
    drawn, spread = form.draw(500, generator), form.marginals(x, 500, generator)
    for made in (drawn, spread, form.changed(drawn, spread, 0.5, generator)):
        assert (made >= x.amin(0)).all()
        assert (made <= x.amax(0)).all()
        assert (made[:, [0, 2, 3, 4, 5]] % 1 == 0).all()
        assert (made[:, 3:].sum(1) == 1).all()
    assert set(drawn[:, 2].tolist()) == {0, 1, 2}
    assert torch.isin(spread[:, 1], x[:, 1]).all()


def test_noise_flips_its_share_of_binary_features():
    x, generator = records(400, 0)[0], torch.Generator().manual_seed(0)
    assert (Format.of(x, None).changed(x, x, 0.2, generator) != x).float().mean() == pytest.approx(
        0.2, abs=0.01
    )


@pytest.mark.parametrize("budget", [300, 5000])
def test_synthesis_finds_confident_records_within_its_budget(budget):
    x, y = records(2000, 0)
    model, seen = ridge(x, y), []
    model.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    with torch.no_grad():
        ask = Asked(epsball.load_model(model), x, None)
        seen.clear()
        made = synthesise(ask, Format.of(x, None), 10**6, budget, torch.Generator().manual_seed(0))
        asked = torch.cat(seen)
        sure, classes = model(made.x).softmax(1).max(1)
    assert 0.9 * budget <= len(asked) <= budget
    assert set(asked.unique().tolist()) == {0, 1}
    assert sure.min() > SURE - 1e-5
    assert set(classes.tolist()) == {0, 1, 2, 3}


RECIPE = """
import shapes
EPOCHS = 3
class Net:
    width = 8
def helper():
    return Net().width * shapes.DEPTH
def train(x, y, seed, rate=0.1):
    import extras
    return [helper() for _ in range(EPOCHS)]
"""


def hash_of(folder, recipe=RECIPE, shapes="DEPTH = 2", extras="import deeper", deeper="A = 1"):
    for name, text in {"recipe": recipe, "shapes": shapes, "extras": extras, "deeper": deeper}.items():
        (folder / f"{name}.py").write_text(text)
    sys.modules.pop("shapes", None)
    return Fingerprint(code.find(f"{folder}/recipe.py:train")).text


def test_any_change_to_a_recipe_changes_its_hash(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    edits = [("EPOCHS = 3", "EPOCHS = 4"), ("width = 8", "width = 9"), ("0.1", "0.2"), (" * ", " + ")]
    hashes = [hash_of(tmp_path, RECIPE.replace(*edit)) for edit in edits]
    hashes += [hash_of(tmp_path, shapes="DEPTH = 3"), hash_of(tmp_path, deeper="A = 2"), hash_of(tmp_path)]
    assert len(set(hashes)) == len(hashes)
    assert hash_of(tmp_path, "\n\nUNUSED = 1\n" + RECIPE) == hashes[-1]


def test_closures_and_partials_are_hashed_by_value():
    def recipe(held):
        return lambda x, y, seed: held

    makers = [lambda n: recipe(torch.full((3,), n)), lambda n: functools.partial(ridge, penalty=n)]
    for make in makers:
        assert Fingerprint(make(1.0)).text == Fingerprint(make(1.0)).text != Fingerprint(make(2.0)).text
    with pytest.raises(TypeError):
        Fingerprint(recipe(threading.Lock()))
