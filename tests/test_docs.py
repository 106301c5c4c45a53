"""The manual's examples, run on a tiny model under the names that they use."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
import test_contract
import torch
import typer
import xgboost
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from toys import IMAGE

import epsball
from epsball.attacks import PRESETS, preset
from epsball.cli import main
from epsball.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a download, a server, a cluster or a visitor. Here they are only parsed.
ELSEWHERE = re.compile(r"timm:|hf:|http://|MODEL|--cluster|epsball (serve|demo)|\.onnx")

NETWORK = """
import torch

class Net(torch.nn.Sequential):
    def __init__(self):
        super().__init__(torch.nn.Flatten(), torch.nn.Linear(192, 4))

def train(x, y, seed):
    x, y = torch.as_tensor(x).flatten(1).float(), torch.as_tensor(y)
    means = torch.stack([x[y == each].mean(0) for each in range(4)]) / (255 if x.max() > 1 else 1)
    trained = Net()
    trained[1].weight.data, trained[1].bias.data = means, -means.square().sum(1) / 2
    return trained
"""


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    return [code for kind, code in found if kind in language]


def commands(page):
    lines = "\n".join(blocks(page, ("", "sh"))).replace("\\\n", " ").splitlines()
    return [line.removeprefix("$ ") for line in lines if re.match(r"(\$ )?epsball ", line)]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A folder with the files that the examples name, and their variables."""
    folder, random = tmp_path_factory.mktemp("docs"), np.random.default_rng(0)
    labels = np.arange(160) % 4
    images = random.integers(90, 160, (4, 3, 8, 8))[labels] + random.integers(-30, 30, (160, 3, 8, 8))
    images = images.astype(np.uint8)
    for name, rows in {"train": slice(120), "test": slice(120, 132), "few": slice(132, 160)}.items():
        np.savez(folder / name, x=images[rows], y=labels[rows])
    for name in ("model", "net", "old", "new"):
        made = 'net = model = Net()\nnet.load_state_dict(torch.load("w.pt"))\n'
        (folder / f"{name}.py").write_text(NETWORK + made)
    exec(NETWORK, code := {})
    x, y = torch.from_numpy(images) / 255, torch.from_numpy(labels)
    model = code["train"](x[:120], y[:120], 0)
    torch.save(model.state_dict(), folder / "w.pt")
    for row in range(4):
        (folder / f"signs/{row}").mkdir(parents=True)
        Image.fromarray(images[row].transpose(1, 2, 0)).save(folder / f"signs/{row}/sign.png")
    Image.fromarray(np.tri(8, dtype=bool)).save(folder / "sticker.png")

    frame = pd.DataFrame({"age": random.integers(18, 80, 40), "debt": random.random(40).round(3)})
    verdict = np.where(frame.debt > 0.7, "fraud", "fine")
    forest = RandomForestClassifier(3, random_state=0).fit(frame, verdict)
    for name in ("model", "forest"):
        skops.io.dump(forest, folder / f"{name}.skops")
    xgboost.XGBClassifier(n_estimators=3).fit(frame, verdict == "fraud").save_model(folder / "model.json")
    (folder / "rules.toml").write_text('fixed = ["age"]\n')

    def predict(rows):
        return model(torch.as_tensor(rows)).detach()

    result = epsball.audit(model, x[120:132], y[120:132], eps=8 / 255)
    variables = {
        "epsball": epsball, "model": model, "predict": predict, "train": code["train"],
        "x": x[108:132], "y": y[108:132], "x2": x[132:], "y2": y[132:],
        "x_train": x[:108], "y_train": y[:108],
        "few_inputs": x[132:], "unlabelled": x[16:120], "old": result, "new": result,
    }  # fmt: skip
    tabular = {"pipeline": forest, "frame": frame.assign(verdict=verdict), "y": verdict}
    return folder, variables, tabular


@pytest.fixture
def variables(originals, tmp_path, monkeypatch, page):
    folder, variables, tabular = originals
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "here"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    return variables | (tabular if page.stem == "tables" else {})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.stem != "contributing"], ids=lambda page: page.stem
)
def test_python_examples(page, variables):
    for code in blocks(page, ("python",)):
        program = compile(code, page.name, "exec")
        assert set(re.findall(r"epsball\.(\w+)", code)) <= set(epsball.__all__)
        if not ELSEWHERE.search(code):
            exec(program, variables)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.stem)
def test_commands(page, variables, originals, capsys):
    for line in commands(page):
        name, *words = shlex.split(line, comments=True)[1:]
        typer.main.get_command(app).commands[name].make_context(name, list(words))
        if ELSEWHERE.search(line):
            continue
        if "--label" in words:
            table = originals[2]["frame"].rename(columns={"verdict": words[words.index("--label") + 1]})
            for file, rows in {"loans": slice(40), "train": slice(28), "test": slice(28, 40)}.items():
                table[rows].to_csv(f"{file}.csv", index=False)
        with pytest.raises(SystemExit) as end:
            main([name, *words])
        told = capsys.readouterr().err
        gated = any(word.startswith("--fail") for word in words)
        assert end.value.code in ((0, 1, 3) if gated else (0,)), f"{line}\n{told}"
        assert "Traceback" not in told


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_an_attack_takes_one_file_and_one_line(tmp_path, monkeypatch):
    page = ROOT / "docs/contributing.md"
    (code,), (line,) = blocks(page, ("python",)), blocks(page, ("text",))
    (tmp_path / "nesterov.py").write_text(code)
    monkeypatch.setattr(epsball.attacks, "__path__", [*epsball.attacks.__path__, str(tmp_path)])
    for name, entry in eval(f"{{{line}}}", {"preset": preset}).items():
        monkeypatch.setitem(PRESETS, name, entry)
    for norm in ("linf", "l2"):
        test_contract.test_near_the_optimum_inside_the_threat_and_counted("nesterov", norm, IMAGE)
        test_contract.test_on_a_mixed_table("nesterov", norm)
    test_contract.test_one_hopeless_row_does_not_fail_the_batch("nesterov")
