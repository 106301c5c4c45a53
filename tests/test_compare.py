"""Results side by side, and the gate on them."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from report_cases import SMALLEST, built
from scipy.stats import binomtest

import epsball
from epsball.cli import main
from epsball.report.comparison.pairs import Paired


def status(*words):
    with pytest.raises(SystemExit) as end:
        main(["compare", *map(str, words)])
    return end.value.code


def of_100(broken, **setup):
    return built(wrong=0, broken=broken, unbroken=100 - broken, **setup)


@pytest.mark.parametrize(("better", "worse"), [(0, 4), (0, 5), (3, 12), (40, 30)])
def test_the_paired_test_is_the_exact_one(better, worse):
    baseline = np.array([0.0] * better + [1.0] * worse + [1.0, 0.0] * 20)
    pair = Paired.of(baseline, np.concatenate([1 - baseline[:-40], baseline[-40:]]))
    assert pair.p_worse == pytest.approx(binomtest(worse, better + worse, alternative="greater").pvalue)
    assert pair.interval[0] < (better - worse) / len(baseline) < pair.interval[1]


def test_equal_results_and_infinite_distances_tie():
    pair = Paired.of(np.array([0, 1, math.inf, 1]), np.array([0, 1.005, math.inf, math.inf]))
    assert (pair.better, pair.worse, pair.verdict) == (1, 0, "no clear change")
    assert Paired.of(np.ones(3), np.ones(3)).p_worse == 1


def test_the_gate_sees_a_fall_that_two_intervals_would_hide(tmp_path, capsys):
    for name, broken in (("old", 40), ("new", 46), ("near", 43)):
        of_100(broken).save(tmp_path / name)
    old, new, near = (tmp_path / name for name in ("old", "new", "near"))
    assert (
        status(old, new) == status(new, old, "--fail-if-worse") == status(old, near, "--fail-if-worse") == 0
    )
    capsys.readouterr()
    assert status(old, near, new, "--fail-if-worse", "--json", "--out", tmp_path / "both") == 1
    printed = capsys.readouterr()
    assert "Gate failed" in printed.err
    assert json.loads(printed.out)["entries"][2]["robust"]["worse"] == 6
    assert epsball.load(tmp_path / "both").summary() == json.loads(printed.out)
    assert status(old, new, "--out", new) == status(old, tmp_path / "both") == status(old) == 2


@pytest.mark.parametrize(
    ("other", "named"),
    [
        ({"norm": "l2"}, "norm"),
        ({"radius": 0.5}, "radius"),
        ({"grid": False}, "8-bit grid"),
        ({"access": "labels"}, "access"),
        ({"query_limit": 10}, "query limit"),
        ({"targeted": True}, "targeting"),
        ({"constrained": True}, "constraints"),
        (SMALLEST, "smallest"),
    ],
)
def test_different_threat_models_are_refused(other, named):
    with pytest.raises(epsball.InputError, match=f"differ in: .*{named}"):
        epsball.compare(of_100(40), of_100(40, **other))


def test_the_gate_refuses_what_it_cannot_pair(tmp_path):
    old, elsewhere = of_100(40), of_100(10)
    elsewhere.provenance = replace(elsewhere.provenance, data_hash="other")
    for other, warning in ((elsewhere, "other inputs"), (of_100(10, effort="quick"), "was searched by")):
        comparison = epsball.compare(old, other)
        assert warning in str(comparison)
        with pytest.raises(epsball.InputError, match="Cannot tell"):
            assert comparison.worse
    old.save(tmp_path / "old")
    replace(of_100(10), complete=False).save(tmp_path / "new")
    assert status(tmp_path / "old", tmp_path / "new", "--fail-if-worse") == 3


def test_distances_are_compared_input_by_input_and_names_stay_text(tmp_path):
    old, new = (built(broken=30, unbroken=0, **SMALLEST) for _ in range(2))
    new.samples.distance = new.samples.distance / 2
    comparison = epsball.compare(old, new, names=["<script>", "$new$"])
    assert comparison.worse
    assert not epsball.compare(new, old).worse
    for page in (comparison.save(tmp_path).read_text(), comparison._repr_html_()):
        assert "Accuracy against radius" in page
        assert "<script>" not in page
