"""The figures and the words, on results whose answers are known."""

import json
import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from report_cases import SMALLEST, built
from scipy import stats

from epsball.core.result import MoveRecord
from epsball.report.chain.stages import shortcut
from epsball.report.parts.intervals import median_interval, share_interval
from epsball.report.parts.phrases import percent
from epsball.report.search import tallies
from epsball.report.search.gates import Gate
from epsball.substitutes import Share


@pytest.mark.parametrize(("count", "total"), [(0, 1), (1, 1), (0, 40), (33, 40), (9562, 10000)])
def test_share_interval_is_wilsons(count, total):
    expected = stats.binomtest(count, total).proportion_ci(method="wilson")
    assert share_interval(count, total) == pytest.approx((expected.low, expected.high), abs=1e-6)


def test_median_interval_takes_the_tabulated_ranks():
    assert median_interval(np.arange(1.0, 101)) == (40, 61)
    assert median_interval(np.arange(1.0, 7)) == (1, 6)
    assert median_interval(np.arange(1.0, 6)) == (0, math.inf)


def test_percent_never_rounds_to_all_or_nothing():
    shown = [percent(share) for share in (0, 1, 0.825, 1 / 50000, 49999 / 50000)]
    assert shown == ["0%", "100%", "82.5%", "0.002%", "99.998%"]


def test_summary_of_a_fixed_radius():
    summary = built().summary()
    assert {
        name: summary[name] for name in ("format", "inputs", "attacked", "broken", "median_distance")
    } == {
        "format": 1,
        "inputs": 10,
        "attacked": 8,
        "broken": 5,
        "median_distance": None,  # any example inside the radius would do, so distances mean little
    }
    assert (summary["clean_accuracy"], summary["robust_accuracy"], summary["success_rate"]) == (
        0.8,
        0.3,
        0.625,
    )
    assert [
        (each["name"], each["inputs"], each["right"], each["not_broken"]) for each in summary["per_class"]
    ] == [
        ("cat", 4, 3, 1),
        ("dog", 3, 2, 1),
        ("fox", 3, 3, 1),
    ]
    assert [tuple(each.values()) for each in summary["changes"]] == [(0, 1, 2), (2, 0, 2), (1, 2, 1)]


def test_verdict_is_an_upper_bound_and_states_the_radius_in_effect():
    text = str(built())
    assert text.startswith("Within L∞ 7/255, accuracy falls from 80.0% to at most 30.0%.")
    for words in ("3 not broken", "upper bound", "10.8% to 60.3%", "0.031 allows 7 whole levels"):
        assert words in text
    assert (
        repr(built()) == "Result(inputs=10, norm='linf', eps=0.031, clean_accuracy=0.8, robust_accuracy=0.3)"
    )


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (SMALLEST, "A change of 4.5/255 in L∞ fools the model on at least half of the 8 inputs"),
        (SMALLEST | {"unbroken": 9}, "on 5 of 14 inputs: too few for a median"),
        ({"grid": False, "eps": 8 / 255, "radius": 8 / 255}, "Within L∞ 8/255,"),
        ({"grid": False, "eps": 0.2, "radius": 0.2}, "Within L∞ 0.2,"),
        ({"targeted": True}, "give the target class on 5 of 8 inputs"),
        ({"labelled": False, "wrong": 0}, "own predictions serve as labels"),
        ({"broken": 0}, "was not broken on any"),
        ({"unbroken": 0}, "from 71.4% to 0%"),
        ({"broken": 0, "unbroken": 0}, "nothing to attack"),
        ({"norm": "l0-pixels", "eps": 3.5, "radius": 3.0}, "3.5 allows 3 pixels"),
        ({"eps": None, "radius": None, "stop": "strongest"}, "With no radius set"),
    ],
)
def test_verdict_fits_the_question(case, words):
    result = built(**case)
    assert words in str(result)
    json.dumps(result.summary(), allow_nan=False)


def test_accuracy_falls_by_one_input_at_each_distance():
    radii, accuracy = zip(*tallies.accuracy_by_radius(built(**SMALLEST)), strict=True)
    assert np.multiply(radii, 255) == pytest.approx([0, 1, 2, 3, 4, 5])
    assert accuracy == pytest.approx([0.8, 0.7, 0.6, 0.5, 0.4, 0.3])


@pytest.mark.parametrize(
    ("random", "said"), [(40, "A substitute trained on random records fools 40.0%."), (12, None)]
)
def test_the_chains_verdict_names_a_control_that_clearly_beats_it(random, said):
    hits = {"kept": 10, "unfiltered": 11, "random": random}
    arms = {name: SimpleNamespace(fooled=Share(count, 100)) for name, count in hits.items()}
    assert shortcut(SimpleNamespace(arms=arms, noise=Share())) == said


def test_success_against_queries_counts_failures():
    budgets = tallies.success_by_queries(built(access="scores", query_limit=100))
    assert [(each.queries, each.success_rate * 8) for each in budgets] == [
        (1, 0),
        (3, 0),
        (10, 1),
        (30, 3),
        (100, 5),
    ]


def test_median_against_queries_follows_the_trace():
    result = built(0, 3, 0, access="labels", query_limit=100, **SMALLEST)
    result.samples.queries[:] = 100
    result.trace = np.array([[0, 5, 0.5], [1, 8, 0.9], [1, 25, 0.3], [0, 28, 0.1]])
    medians = [each.median_distance for each in tallies.success_by_queries(result)]
    assert medians == pytest.approx([math.inf, math.inf, 0.9, 0.3, 2 / 255])
    assert tallies.success_cost(result, within=0.4).tolist() == [28, 25, 100]


def test_accuracy_after_each_stage_of_the_ensemble():
    result = built(job="attack", method="autoattack")
    result.moves = [MoveRecord("apgd-ce", broken=3), MoveRecord("apgd-t", broken=2), MoveRecord("square")]
    assert [each["accuracy"] for each in result.summary()["stages"]] == [0.5, 0.3, 0.3]
    assert "Accuracy after apgd-ce: 50.00%" in str(result)


def test_gates():
    fixed, smallest = built(), built(**SMALLEST)
    assert [Gate("robust_accuracy", floor).passed(fixed) for floor in (0.3, 0.3001)] == [True, False]
    assert [Gate("median_distance", n / 255).passed(smallest) for n in (4.5, 4.6)] == [True, False]
    assert not Gate("median_distance", 1e-9).passed(built(broken=0, **SMALLEST))  # a search that failed
    assert not Gate("median_distance", 1e-9).passed(built(broken=0, unbroken=0, **SMALLEST))
    assert not Gate("median_distance", 1e-9).passed(fixed)
    fixed.complete = False
    assert not Gate("robust_accuracy", 0).passed(fixed)


def test_a_result_does_not_import_the_drawing_libraries():
    code = "import sys, epsball; epsball.audit, epsball.load; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "jinja2", "scipy"} & set(imported)
