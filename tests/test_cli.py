"""The command line, on a model whose margins are known."""

import json
import shlex
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from report_cases import built

import epsball
from epsball.cli import main, progress
from epsball.cli.options import parsers
from epsball.core.errors import Incomplete
from epsball.core.result import Progress

MODELS = '''
import os, signal, sys
import torch

def brightness():
    """Class 1 where the mean level is above 127.5."""
    layer = torch.nn.Linear(16, 2)
    layer.weight.data = torch.tensor([[-1.0], [1.0]]).repeat(1, 16)
    layer.bias.data = torch.tensor([8.0, -8.0])
    return torch.nn.Sequential(torch.nn.Flatten(), layer)

net, calls = brightness(), []
reversed_net = brightness()
reversed_net[1].weight.data *= -1
reversed_net[1].bias.data *= -1

def chatty(x):
    print("a line from the model")
    return net(torch.as_tensor(x))

def raising(x):
    raise RuntimeError("[bold]no[/red] \\x1b[2J")

def signalled(x):
    calls.append(1)
    if len(calls) == 12:
        os.kill(os.getpid(), int(os.environ["STOP_SIGNAL"]))
    return net(torch.as_tensor(x)).detach()
'''
MARGINS = np.arange(1, 21)  # input i is fooled by i + 1 levels, and no fewer


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("nets.py").write_text(MODELS)
    y = MARGINS % 2
    levels = np.where(y == 1, 127 + MARGINS, 128 - MARGINS).astype(np.uint8)
    np.savez("grey.npz", x=np.tile(levels.reshape(-1, 1, 1, 1), (1, 1, 4, 4)), y=y)

    def run(line):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        return Run(stopped.value.code, out, " ".join(err.replace("│", " ").split()))

    return run


def saved(folder="epsball-out"):
    return json.loads(Path(folder, "results.json").read_text())


def test_help_and_version_do_not_import_torch():
    for words, shown in (("audit --help", "--fail-under"), ("--version", f"epsball {epsball.__version__}")):
        command = [sys.executable, "-X", "importtime", "-m", "epsball", *words.split()]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert shown in done.stdout
        assert "torch" not in done.stderr


def test_an_audit_writes_a_result_that_verifies_and_repeats(run):
    done = run("audit nets.py:net grey.npz --eps 0.031 --classes 'dark,[b]light' --out 'my out' --json")
    summary = saved("my out")
    assert (done.status, json.loads(done.out)) == (0, summary)
    assert (summary["inputs"], summary["clean_accuracy"], summary["robust_accuracy"]) == (20, 1, 0.65)
    assert "0.031 allows 7 whole levels" in done.err
    means = {path.name: np.mean(Image.open(path)) for path in Path("my out/examples").iterdir()}
    assert len(means) == 7
    assert all((mean > 127.4) if "dark_as" in name else (mean < 127.6) for name, mean in means.items())

    checked = run("verify 'my out' nets.py:net grey.npz")
    assert (checked.status, checked.out.splitlines()[0]) == (0, "Verified: 7 of 7 examples confirmed.")
    checked = run("verify 'my out' nets.py:reversed_net grey.npz --json")
    assert (checked.status, json.loads(checked.out)["confirmed"]) == (1, 0)

    assert run(summary["provenance"]["command"].removeprefix("epsball ")).status == 0
    assert Path("my out/samples.csv").read_text() == Path("my out/earlier/1/samples.csv").read_text()


def test_verify_notices_an_edited_figure(run):
    run("attack nets.py:net grey.npz --method fgsm --eps 4/255 --rows 2:")
    assert run("verify epsball-out nets.py:net grey.npz").status == 0
    Path("epsball-out/results.json").write_text(json.dumps(saved() | {"robust_accuracy": 1.0}))
    done = run("verify epsball-out nets.py:net grey.npz")
    assert (done.status, "gives robust_accuracy as 1.0" in done.out) == (1, True)


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ("audit --eps 8/255 --fail-under 0.6", 0),
        ("audit --eps 8/255 --fail-under 61%", 1),
        ("attack --method fmn --norm linf --fail-under-distance 10.5/255", 0),
        ("attack --method fmn --norm linf --fail-under-distance 11/255", 1),
    ],
)
def test_gates(run, gate, status):
    done = run(f"{gate} nets.py:net grey.npz")
    assert (done.status, saved()["gates"][0]["passed"]) == (status, status == 0)
    assert ("Gate failed" if status else "Gate passed") in done.out


def test_a_methods_settings_and_targets_from_a_file(run):
    Path("aims.txt").write_text("dark\n1\ndark\nlight\n")
    line = "attack nets.py:net grey.npz --method bim --eps 8/255 --rows :4 --classes dark,light"
    assert run(f"{line} --target aims.txt --steps 3 --step-size 1/255 --set loss=margin").status == 0
    result = epsball.load("epsball-out")
    assert result.samples.target.tolist() == [0, 1, 0, 1]
    assert result.fooled.tolist() == [True, True, True, False]  # three steps of one level
    assert (result.setup.settings["steps"], result.setup.settings["loss"]) == (3, "margin")


def test_values_of_set():
    pairs = ["a=3", "step-size=1/4", "c=1e-3", "d=false", "e=dlr", "f=none", "g=1,2", "h=a/b"]
    expected = {
        "a": 3,
        "step_size": 0.25,
        "c": 0.001,
        "d": False,
        "e": "dlr",
        "f": None,
        "g": (1, 2),
        "h": "a/b",
    }
    assert parsers.settings(pairs) == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("audit nets.py:net grey.npz --eps 8", "8/255"),
        ("audit nets.py:net grey.npz --eps 8/0", "not a number"),
        ("audit nets.py:net grey.npz --eps nan", "not a number"),
        ("audit nets.py:net missing.npz", "missing.npz"),
        ("audit nets.py:net grey.npz --bounds 1", "LOW,HIGH"),
        ("audit nets.py:net grey.npz --resize 0", "size in pixels"),
        ("audit nets.py:net grey.npz --target aims.txt", "Cannot read the targets"),
        ("audit nets.py:raising grey.npz", "[bold]no[/red] \\x1b[2J"),
        ("audit nets.py:reversed_net grey.npz", "--allow-low-accuracy"),
        ("attack nets.py:net grey.npz --method pgd --eps 0.1 --set colour=red", "colour"),
        ("attack nets.py:net grey.npz --method pgd --set eps=0.1", "--set cannot give eps"),
        ("attack nets.py:net grey.npz --method pgd --set steps", "NAME=VALUE"),
        ("verify . nets.py:net grey.npz", "Cannot read a result"),
        # These name no model that exists, so they show what is checked before any work.
        ("audit absent.py:net grey.npz --eps 0.1 --fail-under 40", "write 0.4"),
        ("audit absent.py:net grey.npz --fail-under 0.4", "Add --eps"),
        ("audit absent.py:net grey.npz --eps 0.1 --fail-under-distance 0.01", "Leave out --eps"),
        ("audit absent.py:net grey.npz --out grey.npz", "it is a file"),
    ],
)
def test_bad_input(run, line, words):
    done = run(line)
    assert (done.status, done.out) == (2, "")
    assert words in done.err
    assert "Traceback" not in done.err
    assert not Path("epsball-out").exists()


def test_a_report_without_plots_spares_the_slow_imports(run):
    words = "attack nets.py:net grey.npz --method fgsm --eps 0.1 --no-pictures"
    command = [sys.executable, "-X", "importtime", "-m", "epsball", *words.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition(" ")[2] for line in log.splitlines()}
    assert "jinja2" in imported
    assert not imported & {"matplotlib", "pandas", "scipy", "sklearn", "torch._dynamo"}


def test_low_accuracy_can_be_allowed(run):
    assert run("audit nets.py:reversed_net grey.npz --eps 0.1 --allow-low-accuracy").status == 0
    assert saved()["clean_accuracy"] == 0


def test_a_model_that_prints_does_not_spoil_json(run):
    done = run("attack nets.py:chatty grey.npz --method fgsm --eps 4/255 --json")
    assert json.loads(done.out)["robust_accuracy"] == 0.8
    assert "a line from the model" in done.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_saved_and_passes_no_gate(run, monkeypatch, number):
    monkeypatch.setenv("STOP_SIGNAL", str(int(number)))
    done = run("attack nets.py:signalled grey.npz --method square --eps 8/255 --fail-under 0")
    assert (done.status, saved()["complete"], saved()["gates"][0]["passed"]) == (3, False, False)
    assert done.out.startswith("Incomplete")


@pytest.mark.parametrize(
    "error", [SystemExit(0), MemoryError(), KeyboardInterrupt(), Incomplete("It is down.")]
)
def test_whatever_else_stops_a_run_is_status_3(run, monkeypatch, error):
    def audit(*_, **__):
        raise error

    monkeypatch.setattr("epsball.api.searches.audit", audit)
    assert run("audit nets.py:net grey.npz").status == 3
    assert not Path("epsball-out").exists()


def test_a_servers_notice_comes_first_and_its_secrets_never(run, monkeypatch, capsys):
    """Nothing is sent anywhere: the model and the audit are both stand-ins."""
    address, seen = "http://127.0.0.1:9/v2/models/m", {}

    class Server:
        card, queries = replace(built().card, name=address), 500

        def notice(self, inputs, queries):
            return f"At most {inputs * queries} queries go to {address}."

    def audit(model, data, *, progress, **_):
        progress(Progress("start", 0, 20, 0, 0))
        seen["before the first query"] = capsys.readouterr().err
        error = Incomplete("The server stayed down.")
        error.result = built()
        raise error

    monkeypatch.setattr(
        "epsball.models.load.load_model", lambda spec, **options: seen.update(options) or Server()
    )
    monkeypatch.setattr("epsball.api.searches.audit", audit)
    done = run(
        "audit http://me:hunter2@127.0.0.1:9/v2/models/m?key=hunter2 grey.npz --rate 5 --token-env KEY"
    )
    assert seen.pop("before the first query").startswith(f"At most 10000 queries go to {address}.")
    assert (done.status, seen) == (3, {"rate": 5, "token_env": "KEY", "trust": False, "full_size": False})
    assert saved()["provenance"]["command"] == f"epsball audit {address} grey.npz --rate 5 --token-env KEY"
    assert "hunter2" not in done.out + done.err + Path("epsball-out/report.html").read_text(encoding="utf-8")


def test_a_log_gets_a_line_only_now_and_then(capsys):
    show = progress.lines(iter([0, 1, 9, 10, 10, 11]).__next__)
    for done in (10, 20, 30, 40):
        show(Progress("race", done, 200, 7, 1500))
    assert capsys.readouterr() == ("", "race: 15% done, 7 broken, 1,500 passes\n")


def test_the_demo_leaves_a_figure_worth_reading(run):
    assert run("demo").status == 0
    summary = saved("epsball-demo")
    assert summary["clean_accuracy"] > 0.92
    assert 0.3 < summary["robust_accuracy"] < 0.85
    assert len(list(Path("epsball-demo/examples").iterdir())) == round(500 * (1 - summary["robust_accuracy"]))
