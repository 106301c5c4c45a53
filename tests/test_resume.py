"""A run that is killed goes on from its last finished block, unless something has changed."""

import numpy as np
import pytest
import torch
from toys import TABLE, Spy, linear_case

import epsball
from epsball.cli.app import main
from epsball.engine.opening import intake

SETTINGS = {"method": "pgd", "eps": 0.02, "steps": 5}


class Killed(BaseException):
    """Nothing catches this, so nothing is tidied up."""


def kill_after(inputs):
    def watch(event):
        if event.stage == "verified" and event.done >= inputs:
            raise Killed

    return watch


@pytest.fixture
def killed(tmp_path, monkeypatch):
    """A model, its data, and the folder of a run that died after two blocks of four."""
    monkeypatch.setattr(intake, "BLOCK_ROWS", 10)
    model, x, y = linear_case(TABLE, inputs=40)
    with pytest.raises(Killed):
        epsball.attack(model, x, y, checkpoint=tmp_path / "run", progress=kill_after(20), **SETTINGS)
    return model, x, y, tmp_path / "run"


def test_a_resumed_run_gives_the_same_result_for_less_work(killed):
    model, x, y, folder = killed
    spies = Spy(model), Spy(model)
    whole = epsball.attack(spies[0], x, y, **SETTINGS)
    resumed = epsball.attack(spies[1], x, y, checkpoint=folder, resume=True, **SETTINGS)
    assert torch.equal(resumed.x, whole.x)
    assert torch.equal(resumed.queries, whole.queries)
    assert (resumed.moves, resumed.cost.forward) == (whole.moves, whole.cost.forward)
    assert resumed.provenance.data_hash == whole.provenance.data_hash
    assert spies[1].passes < 0.7 * spies[0].passes


@pytest.mark.parametrize("what", ["model", "data", "settings"])
def test_a_change_is_refused_and_nothing_is_lost(killed, what):
    model, x, y, folder = killed
    files = {path: path.read_bytes() for path in folder.iterdir()}
    model[1].bias.data += 1e-4 * (what == "model")
    x[-1, 0] += 0.01 * (what == "data")
    settings = SETTINGS | ({"steps": 6} if what == "settings" else {})
    with pytest.raises(epsball.InputError, match=f"the {what} ha"):
        epsball.attack(model, x, y, checkpoint=folder, resume=True, **settings)
    assert files == {path: path.read_bytes() for path in folder.iterdir()}


def test_a_function_is_known_by_its_answers(killed, tmp_path):
    model, x, y, _ = killed
    options = {"eps": 0.02, "queries": 30, "access": "scores", "checkpoint": tmp_path / "function"}
    with pytest.raises(Killed):
        epsball.audit(lambda rows: model(rows), x, y, progress=kill_after(10), **options)
    with pytest.raises(epsball.InputError, match="the model has changed"):
        epsball.audit(lambda rows: 2 * model(rows), x, y, resume=True, **options)
    assert epsball.audit(lambda rows: model(rows), x, y, resume=True, **options).inputs == 40


def test_an_unfinished_run_is_not_overwritten(killed):
    model, x, y, folder = killed
    with pytest.raises(epsball.InputError, match="--resume"):
        epsball.attack(model, x, y, checkpoint=folder, **SETTINGS)


MODEL = """
import os
from toys import TABLE, Apply, linear_case

linear, calls = linear_case(TABLE)[0], []

def forward(x):
    calls.append(len(x))
    if "STOP" in os.environ and len(calls) == 20:
        raise KeyboardInterrupt
    return linear(x)

net = Apply(forward)
"""


def test_the_command_line_resumes_and_then_tidies_up(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(intake, "BLOCK_ROWS", 10)
    _, x, y = linear_case(TABLE, inputs=60)
    np.savez("data.npz", x=x.numpy(), y=y.numpy())
    (tmp_path / "stopping.py").write_text(MODEL)

    def run(more=""):
        with pytest.raises(SystemExit) as ended:
            main(
                f"attack stopping.py:net data.npz --method pgd --eps 0.02 --steps 5 --out out {more}".split()
            )
        return ended.value.code

    monkeypatch.setenv("STOP", "1")
    assert run() == 3
    assert "--resume" in capsys.readouterr().err
    monkeypatch.delenv("STOP")
    assert run("--resume --seed 1") == 2
    assert "seed was 0, and is 1" in capsys.readouterr().err
    assert run("--resume --no-pictures") == 0
    result = epsball.load("out")
    assert (result.complete, result.inputs) == (True, 60)
    assert "resumed" in [each.code for each in result.findings]
    assert not (tmp_path / "out/unfinished").exists()


def test_progress_keeps_pace_when_most_inputs_break_early():
    model, x, y = linear_case(TABLE, inputs=40)
    events = []
    epsball.attack(model, x, y, method="pgd", eps=0.06, steps=50, progress=events.append)
    late = [event for event in events if event.passes > 2 / 3 * events[-1].passes]
    assert [event.done for event in events] == sorted(event.done for event in events)
    assert late[0].done > 0.5 * 40
