"""The chain, against a spy that counts and checks every query."""

import functools

import numpy as np
import pytest
import skops.io
import torch
from privacy_cases import fitted, people, records, ridge
from sklearn.linear_model import LogisticRegression

import epsball
from epsball.cli.app import main
from epsball.report.chain.stages import HELPS, NOTHING, paired, recovery, stages
from epsball.substitutes import Share
from epsball.workflows.chain.nearness import nearness
from epsball.workflows.chain.trail import Arm

MEMBERS, DATA = records(150, 0, 60), records(150, 1, 60)
TARGET = ridge(*MEMBERS)
SMALL = {"queries": 6000, "shadows": 4, "workers": 1}


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr("epsball.workflows.chain.networks.UPDATES", 150)


@functools.cache
def spied():
    asked = []

    def predict(x):
        asked.append(x)
        return TARGET(x).softmax(1).detach()

    return epsball.chain(predict, *DATA, members=MEMBERS, **SMALL), torch.cat(asked)


def test_every_query_is_valid_counted_and_within_the_limit():
    result, asked = spied()
    assert set(asked.unique().tolist()) == {0, 1}
    assert (
        len(asked) == int(result.queries.sum()) == sum(each.queries for each in stages(result.trail)) <= 6000
    )
    assert result.trail.synthesised.queries == result.trail.random.queries > 1000


def test_its_examples_hold_and_beat_random_changes():
    (result, _), (x, y) = spied(), DATA
    assert torch.equal(TARGET(result.x).argmax(1) != y, result.fooled)
    assert (result.x != x).sum(1).max() == 3
    assert result.success_rate > 0.8
    assert stages(result.trail)[-1].verdict == HELPS
    assert result.auc > 0.7


def test_no_stage_sees_the_members():
    # The queries that measure the attack come out of the limit.
    blind = epsball.chain(TARGET, *DATA, **SMALL | {"queries": 6000 - 2 * 150})
    assert blind.trail.synthesised == spied()[0].trail.synthesised
    assert blind.trail.taken == spied()[0].trail.taken
    assert "--members" in str(blind)


def test_nearness_tells_recovery_from_imitation():
    (members, _), (others, _) = MEMBERS, DATA
    copies = (members[:80] + (torch.arange(60) < 5)) % 2
    assert "lie nearer" in recovery(nearness(copies, members, others, None, 0))
    assert "no nearer" in recovery(nearness(records(300, 2, 60)[0], members, others, None, 0))
    # However many there are, copies of one record are a single piece of evidence.
    assert "no nearer" in recovery(nearness(members[:1].repeat(300, 1), members, others, None, 0))


def test_a_stage_no_better_than_its_control_shows_as_such():
    assert paired(Arm(1, 1, Share(), Share(), wins=12, losses=9)) == NOTHING
    assert paired(Arm(1, 1, Share(), Share(), wins=30, losses=9)) == HELPS


def test_too_few_queries_are_refused_before_any_is_sent():
    with pytest.raises(epsball.InputError, match="at least"):
        epsball.chain(lambda x: pytest.fail("asked"), *DATA, queries=1000)


def test_the_command_works_on_a_mixed_table_and_its_result_verifies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = fitted(LogisticRegression(), people(200, 0))
    skops.io.dump(model, "model.skops")
    for name, seed in (("train", 0), ("test", 1)):
        people(100, seed).to_csv(f"{name}.csv", index=False)
    words = (
        "chain model.skops test.csv --members train.csv --eps 1 --norm l0 --queries 4000 --shadows 4 "
        "--workers 1"
    )
    for command in (f"{words} --out out", "verify out model.skops test.csv"):
        with pytest.raises(SystemExit) as end:
            main([*command.split(), *(["--label", "outcome"] if command.startswith("chain") else [])])
        assert end.value.code == 0
    result = epsball.load("out")
    assert np.array_equal(model.predict(result.x) != result.x.outcome, result.fooled)
    assert result.success_rate > result.trail.noise.rate
    assert "What each stage adds" in (tmp_path / "out/report.html").read_text()
