"""`epsball membership`: its exit statuses, and what its files do and do not hold."""

import json

import pytest
import skops.io
from privacy_cases import fitted, people
from sklearn.linear_model import LogisticRegression
from sklearn.tree import ExtraTreeClassifier

from epsball.cli.app import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(estimator, count, *more):
        for name, seed in (("train", 0), ("test", 1)):
            people(count, seed).to_csv(f"{name}.csv", index=False)
        skops.io.dump(fitted(estimator, people(count, 0)), "model.skops")
        sets = "--members train.csv --non-members test.csv --label outcome --shadows 4 --workers 1 --out out"
        with pytest.raises(SystemExit) as end:
            main(["membership", "model.skops", *sets.split(), *more])
        return end.value.code

    return command


@pytest.mark.parametrize(
    ("estimator", "count", "status", "state"),
    [
        (LogisticRegression(), 1500, 0, "pass"),
        (LogisticRegression(), 100, 3, "inconclusive"),
        (ExtraTreeClassifier(random_state=0), 1500, 1, "fail"),
    ],
)
def test_the_gate_sets_the_exit_status(run, capsys, estimator, count, status, state):
    assert run(estimator, count, "--fail-over", "0.04", "--json") == status
    assert json.loads(capsys.readouterr().out)["gate"]["state"] == state


def test_contents_appear_only_when_asked_for_and_as_text(run, tmp_path, capsys):
    def written():
        return "".join(
            (tmp_path / "out" / name).read_text() for name in ("report.html", "results.json", "samples.csv")
        )

    assert run(LogisticRegression(), 100) == 0
    assert not any(word in written() for word in ("Aston", "Crewe", "income"))
    assert run(LogisticRegression(), 100, "--show-records") == 0
    assert "town: &lt;b&gt;Crewe" in written()
    assert "4 of the shadows were kept from an earlier run" in capsys.readouterr().out


def test_bad_input_leaves_nothing_behind(run, tmp_path, capsys):
    assert run(LogisticRegression(), 100, "--train", "absent.py:train") == 2
    assert "no file absent.py" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
