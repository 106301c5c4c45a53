"""`membership` from end to end, on models whose leak is known."""

import functools
import os
import random
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from endpoint_cases import connect, server  # noqa: F401
from privacy_cases import fitted, people, records, ridge
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from toys import Spy

import epsball
from epsball.privacy.attacks.panel import ATTACKS
from epsball.report.membership.findings import findings

MEMBERS, OTHERS, UNSEEN = (records(400, seed, 480) for seed in range(3))
TARGET = ridge(*MEMBERS)
FEW = records(100, 0), records(100, 1)


def audited(model, members=MEMBERS, others=OTHERS, *more, **options):
    return epsball.membership(model, members, others, *more, **{"workers": 1, "shadows": 4} | options)


@functools.cache
def caught():
    return audited(TARGET, train=ridge, shadows=8, fail_over=0.05)


def codes(result):
    return {each.code for each in findings(result)}


def test_an_overfitted_model_is_caught():
    result = caught()
    assert result.found().share > 0.3
    assert result.found().share > 2 * result.found(attack="loss").share
    assert all(result.figures(name)["auc"] > 0.65 for name in ATTACKS)
    assert result.decision.state == "fail"
    assert result.found(0.001) is None
    assert not codes(result)
    assert sum(each.found for each in result.per_class) == result.found().members
    assert result.most_exposed()[0] == result.scores[:400].argmax()


def test_a_model_trained_on_neither_set_scores_at_chance_under_every_attack():
    result = audited(ridge(*UNSEEN), train=ridge, shadows=8, fail_over=0.15)
    for name in ATTACKS:
        assert result.found(attack=name).share < 0.05
        assert result.figures(name)["auc"] == pytest.approx(0.5, abs=0.06)
    assert result.decision.state == "pass"
    assert "chance" in str(result).splitlines()[0]
    # The choice of attack owes nothing to the target.
    assert (result.attack, result.trials) == (caught().attack, caught().trials)


def test_an_80_20_split_needs_no_other_data():
    members, others = records(1200, 3, 600), records(300, 4, 600)
    result = audited(ridge(*members), members, others, train=ridge, shadows=9)
    assert result.found().share > 3 * result.found(attack="loss").share + 0.1


def test_a_population_brings_shadows_up_to_size():
    members, others = records(160, 3), records(40, 4)
    result = audited(ridge(*members), members, others, records(300, 5), train=ridge, shadows=2)
    assert result.setup.shadow_size == 160
    assert "too few non-members" in str(result)


def test_without_a_recipe_difficulty_still_beats_the_loss():
    spy = Spy(TARGET)
    result = audited(spy)
    assert (result.attack, result.setup.shadows, codes(result)) == ("regression", 0, {"no-shadows"})
    assert result.found().share > result.found(attack="loss").share + 0.02
    assert result.cost.queries == spy.passes


def test_probabilities_and_arrays_give_the_scores_of_logits():
    def predict(x: np.ndarray):
        return TARGET(torch.from_numpy(x)).softmax(1).numpy()

    def train(x, y, seed):
        assert isinstance(x, np.ndarray)
        assert isinstance(y, np.ndarray)
        return ridge(x, y)

    arrays = [tuple(part.numpy() for part in each) for each in (MEMBERS, OTHERS)]
    result = audited(predict, *arrays, train=train, shadows=2)
    assert result.all_scores["loss"] == pytest.approx(caught().all_scores["loss"], abs=1e-3)


def test_8_bit_images_reach_the_recipe_as_the_model_gets_them():
    def train(x, y, seed):
        assert (x.shape[1:], float(x.min()), float(x.max())) == ((1, 10, 12), -1, 1)
        return ridge(x, y)

    sets = [((255 * x).byte().view(-1, 1, 10, 12), y) for x, y in FEW]
    model = epsball.load_model(train(sets[0][0] / 127.5 - 1, sets[0][1], 0), mean=0.5, std=0.5)
    result = audited(model, *sets, train=train, shadows=2)
    assert result.likeness.alike
    assert result.auc > 0.8


def test_labels_alone_fall_back_and_say_so():
    spy = Spy(ridge(*FEW[0]))
    result = audited(lambda x: spy(x).argmax(1), *FEW, train=ridge, shadows=2, queries=3000)
    assert "label-only" in str(result)
    assert result.auc > 0.75
    assert 2500 < spy.passes == result.cost.queries <= 3000


@pytest.mark.parametrize("kind", ["records", "marginals", "synthesised"])
def test_blurred_copies_leave_queries_for_the_shadows_records(kind):
    spy, sets = Spy(ridge(*FEW[0])), (FEW[0], records(20, 1), records(200, 2)[0])
    result = audited(spy, *sets, train=ridge, shadows=2, shadow_data=kind, access="labels", queries=1000)
    assert result.setup.shadow_size >= 60
    assert spy.passes <= 1000


@pytest.mark.parametrize("kind", ["population", "noisy", "marginals", "synthesised"])
def test_shadows_on_other_data_never_meet_the_records(kind):
    tested, spy = {tuple(row.tolist()) for x, _ in FEW for row in x}, Spy(ridge(*FEW[0]))

    def train(x, y, seed):
        assert set(x.unique().tolist()) == {0, 1}
        assert not tested & {tuple(row.tolist()) for row in x}
        return ridge(x, y)

    result = audited(spy, *FEW, records(200, 2), train=train, shadow_data=kind, attack="shadow", queries=5000)
    assert result.auc > 0.8
    assert "lira" not in result.all_scores
    assert spy.passes <= 5000


def test_the_callers_state_is_left_alone_and_the_seed_decides():
    def train(x, y, seed):
        torch.manual_seed(seed)
        return ridge(x + 0.1 * torch.randn(x.shape) * random.random(), y)

    model, state = ridge(*FEW[0]).train(), (torch.get_rng_state(), random.getstate())
    with torch.inference_mode():
        first, again, other = (
            audited(model, *FEW, train=train, shadows=2, seed=seed).scores for seed in (0, 0, 1)
        )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert model.training
    assert torch.equal(state[0], torch.get_rng_state())
    assert state[1] == random.getstate()


def test_a_closure_trains_in_other_processes_to_the_same_scores(tmp_path):
    penalty, model = 2.0, ridge(*FEW[0])

    def train(x, y, seed):
        (tmp_path / str(os.getpid())).touch()
        return ridge(x, y, penalty=penalty)

    alone, spread = (audited(model, *FEW, train=train, shadows=3, workers=count).scores for count in (1, 2))
    assert len(list(tmp_path.iterdir())) == 2
    assert spread == pytest.approx(alone, abs=1e-3)


def test_a_recipe_that_cannot_be_copied_runs_here(tmp_path, monkeypatch):
    def train(x, y, seed, lock=threading.Lock()):  # noqa: B008
        return ridge(x, y)

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    result = audited(ridge(*FEW[0]), *FEW, train=train, shadows=2, workers=None, cache=tmp_path)
    assert {"one-process", "not-kept"} <= codes(result)


def test_kept_shadows_serve_only_the_same_data_and_recipe(tmp_path):
    def run(members=FEW[0], train=ridge, shadows=2, **options):
        return audited(
            ridge(*FEW[0]), members, FEW[1], train=train, shadows=shadows, cache=tmp_path, **options
        )

    def stop(event):
        if event.stage.startswith("training") and event.done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(progress=stop)
    assert run().cost.shadows_reused == 1
    next(tmp_path.iterdir()).write_bytes(b"\x93NUM")
    more = run(shadows=3)
    assert more.cost.shadows_reused == 1
    assert np.array_equal(more.scores, run(shadows=3).scores)
    assert np.array_equal(more.scores, audited(ridge(*FEW[0]), *FEW, train=ridge, shadows=3).scores)
    x, y = FEW[0]
    changes = [
        {"members": (x.flip(0), y.flip(0))},
        {"train": functools.partial(ridge, penalty=2)},
        {"seed": 1},
    ]
    assert [run(**change).cost.shadows_reused for change in changes] == [0, 0, 0]


def test_an_estimator_is_cloned_and_its_classes_and_categories_aligned():
    members, others = people(300, 0), people(300, 1)
    members.loc[0, "town"] = "Dover"  # half of the shadows never see it
    members.loc[1, "outcome"] = "absent"  # it sorts first, so it would shift the others
    others.loc[0, "outcome"] = "unknown"
    model = fitted(RandomForestClassifier(15, random_state=0), members)
    result = audited(model, members, others, label="outcome", workers=2)
    assert result.setup.recipe == "a clone of the Pipeline"
    assert result.accuracy[1] == (model.predict(others) == others.outcome).mean()
    assert result.likeness.alike
    assert result.auc > 0.7
    assert [each.name for each in result.per_class] == ["absent", "ill", "well", "unknown"]


def test_a_frozen_estimator_is_not_cloned():
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    x, y = (each.numpy() for each in FEW[0])
    model = CalibratedClassifierCV(frozen(LogisticRegression().fit(x, y))).fit(x, y)
    assert audited(model, (x, y), tuple(each.numpy() for each in FEW[1])).setup.shadows == 0


def test_rows_held_in_the_model_come_first_and_fail_the_gate():
    members, others = people(100, 0), people(100, 1)
    for model in (fitted(KNeighborsClassifier(), members), fitted(SVC(), members)):
        result = audited(model, members, others, label="outcome", shadows=0, fail_over=0.05)
        held = len(getattr(model[-1], "support_", members))
        assert str(result).startswith(f"The model itself holds {held} training rows")
        assert result.decision.state == "fail"
    module = ridge(*FEW[0])
    assert audited(module, *FEW).stored is None
    module.register_buffer("bank", FEW[0][0][:30].clone())
    assert audited(module, *FEW).stored.rows == 30


def test_overlap_is_reported_and_cannot_buy_a_pass():
    others = tuple(torch.cat([first[:300], second]) for first, second in zip(MEMBERS, OTHERS, strict=True))
    result = audited(TARGET, MEMBERS, others, fail_over=0.12)
    assert "300 of the 700 non-members are also among the members" in str(result)
    # Scores that give every member away, and so every twin of one.
    result.all_scores = {result.attack: np.repeat([1.0, 0.0], [700, 400]), "loss": np.zeros(1100)}
    assert result.found().members == 0
    assert result.decision == ("inconclusive", "records that are in both sets may hide a leak")


def test_sets_that_differ_without_the_model_are_reported():
    members, others = people(300, 0), people(300, 1)
    others["income"] += 6000
    assert "shift" in codes(
        audited(fitted(LogisticRegression(), members), members, others, label="outcome", shadows=0)
    )


def test_shadows_from_another_recipe_are_reported():
    result = audited(TARGET, train=functools.partial(ridge, penalty=500), shadows=2, fail_over=0.05)
    assert "unlike-shadows" in codes(result)


def test_saved_predictions_stand_in_for_the_model():
    with torch.no_grad():
        tables = [
            pd.DataFrame(
                TARGET(x).double().softmax(1).numpy(), columns=[f"p_{each}" for each in "dcba"]
            ).assign(label=np.array(list("dcba"))[y], member=member)
            for (x, y), member in ((MEMBERS, 1), (OTHERS, 0))
        ]
    both, loss = pd.concat(tables), pytest.approx(caught().all_scores["loss"], abs=1e-3)
    assert epsball.membership(None, tables[0], tables[1].iloc[:, ::-1]).scores == loss
    assert epsball.membership(pd.concat(tables[::-1])).scores == loss
    weak = epsball.membership(both, fail_over=0.05)
    assert weak.found().interval[1] < 0.05
    assert (weak.decision.state, str(weak)[:15]) == ("inconclusive", "The model leaks")
    beside = audited(both.iloc[:, :4].to_numpy(), train=ridge, shadows=8)
    assert beside.scores == pytest.approx(caught().scores, abs=0.02)
    with pytest.raises(epsball.InputError, match="not a probability"):
        epsball.membership(both.assign(age=40))
    with pytest.raises(epsball.InputError, match="which column"):
        epsball.membership(both.assign(label=both.label + "x"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"others": None}, "--non-members"),
        ({"others": FEW[1]}, "one shape"),
        ({"others": OTHERS[0]}, "labels for both"),
        ({"others": (OTHERS[0][:5], OTHERS[1][:5])}, "at least 10"),
        ({"others": (OTHERS[0], OTHERS[1] + 1)}, "4 classes"),
        ({"others": (OTHERS[0] / 0, OTHERS[1])}, "NaN"),
        ({"attack": "lira"}, "--train"),
        ({"attack": "best"}, "Choose one of"),
        ({"shadow": 3}, "no option"),
        ({"queries": 100}, "limit is 100"),
        ({"fail_over": 5}, "between 0 and 1"),
        ({"train": lambda x, y: None}, r"train\(x, y, seed\)"),
        ({"train": lambda x, y, seed: None}, "returned nothing"),
        ({"train": ridge, "shadow_data": "population"}, "--population"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(epsball.InputError, match=message):
        audited(TARGET, **change)


def test_a_saved_result_comes_back_whole(tmp_path):
    result = caught()
    page = result.save(tmp_path).read_text()
    again = epsball.load(tmp_path)
    assert np.array_equal(again.scores, result.scores)
    assert (again.summary(), str(again)) == (result.summary(), str(result))
    assert "Declined" in page
    assert pd.read_csv(tmp_path / "samples.csv").query("member == 1").flagged.sum() == result.found().members


def test_a_server_gives_the_same_scores_and_is_held_to_its_total(server):  # noqa: F811
    model = ridge(*FEW[0])
    server.predict = lambda x: model(torch.as_tensor(x).float()).softmax(1).detach().numpy()
    with pytest.raises(epsball.InputError, match="limit is 150"):
        audited(connect(server.url(), total_queries=150), *FEW)
    assert server.rows == 0
    result = audited(connect(server.url()), *FEW)
    assert result.scores == pytest.approx(audited(model, *FEW).scores, abs=0.01)
    assert result.cost.queries == server.rows
