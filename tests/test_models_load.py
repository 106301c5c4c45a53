"""Models in the user's own code, their checkpoints, preprocessing and class names."""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import epsball
from epsball.core.errors import InputError
from epsball.models.load import load_model
from epsball.models.loading.classes import read_classes

X = torch.rand(5, 4, generator=torch.Generator().manual_seed(0))
SOURCE = """
from dataclasses import dataclass
import torch
from torch import nn
from loading_sibling import WIDTH

@dataclass
class Settings:
    width: "int" = WIDTH

class Net(nn.Linear):
    def __init__(self):
        super().__init__(4, WIDTH)

class Wide(nn.Linear):
    pass

def make():
    net = Net()
    nn.init.ones_(net.weight), nn.init.zeros_(net.bias)
    return net

instance = make()

def predict(x):
    return instance(x)

def forgetful():
    make()

def broken():
    return 1 / 0
"""


def linear(value):
    net = nn.Linear(4, 3)
    nn.init.constant_(net.weight, value), nn.init.zeros_(net.bias)
    return net


def gain(model):
    """The constant that fills the weights of a model made by `linear`."""
    return pytest.approx(model(torch.ones(1, 4))[0, 0].item() / 4)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (tmp_path / "net.py").write_text(SOURCE)
    (tmp_path / "loading_sibling.py").write_text("WIDTH = 3")
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("loading_")]:
        del sys.modules[name]


@pytest.mark.parametrize("name", ["make", "instance", "predict"])
def test_a_file_gives_a_factory_an_instance_or_a_function(project, name):
    state = torch.get_rng_state()
    assert gain(load_model(f"{project}/net.py:{name}")) == 1
    assert not list(project.rglob("__pycache__"))
    assert torch.equal(state, torch.get_rng_state())


def test_a_package_is_found_in_the_current_folder_and_may_import_relatively(project, monkeypatch):
    (package := project / "loading_package").mkdir()
    (package / "__init__.py").touch()
    (package / "base.py").write_text(SOURCE)
    (package / "top.py").write_text("from .base import make")
    monkeypatch.chdir(project)
    assert gain(load_model("loading_package/top.py:make")) == 1
    assert gain(load_model("loading_package.top:make")) == 1


def test_a_class_needs_weights(project):
    assert gain(load_model(f"{project}/net.py:Net", weights=linear(2).state_dict())) == 2
    with pytest.raises(InputError, match=r"random.*--weights"):
        load_model(f"{project}/net.py:Net")


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("net.py:nope", "no 'nope'. It defines: Settings, Net"),
        ("net.py:Wide", "cannot be built without arguments"),
        ("net.py:forgetful", "returned a NoneType"),
        ("net.py:broken", r"net.py, line \d+: ZeroDivisionError"),
        ("net.py", "net.py:name"),
        ("absent.py:net", "no file"),
        ("best.pth", "need an architecture"),
    ],
)
def test_bad_references_are_explained(project, reference, message):
    with pytest.raises(InputError, match=message):
        load_model(f"{project}/{reference}")


def test_a_script_that_exits_is_explained(project):
    (project / "train.py").write_text("raise SystemExit(1)")
    with pytest.raises(InputError, match="__main__"):
        load_model(f"{project}/train.py:net")


def test_weights_go_into_a_copy(tmp_path):
    save_file(linear(2).state_dict(), tmp_path / "w.safetensors")
    mine = linear(1)
    assert gain(load_model(mine, weights=tmp_path / "w.safetensors")) == 2
    assert gain(mine) == 1


@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "module._orig_mod.", "model."])
def test_a_training_checkpoint_gives_its_weights(tmp_path, prefix):
    net = linear(2)
    optimizer = torch.optim.Adam(net.parameters(), lr=0)
    net(X).sum().backward()
    optimizer.step()
    saved = {
        "state_dict": {prefix + name: tensor for name, tensor in net.state_dict().items()},
        "optimizer": optimizer.state_dict(),
        "args": argparse.Namespace(out=Path("runs")),
        "best": np.float64(0.9),
        "losses": torch.ones(3),
    }
    torch.save(saved, tmp_path / "last.pth.tar")
    assert gain(load_model(linear(1), weights=str(tmp_path / "last.pth.tar"))) == 2


def test_several_sets_of_weights_need_a_key():
    both = {"model": linear(2).state_dict(), "model_ema": {"shadow": linear(3).state_dict()}}
    with pytest.raises(InputError, match=r"model, model_ema\.shadow.*--weights-key"):
        load_model(linear(1), weights=both)
    with pytest.raises(InputError, match="Its keys: model, model_ema"):
        load_model(linear(1), weights=both, weights_key="ema")
    assert gain(load_model(linear(1), weights=both, weights_key="model")) == 2
    assert gain(load_model(linear(1), weights=both, weights_key="model_ema")) == 3

    lightning = {"state_dict": nn.ModuleDict({"net": linear(2), "ema": linear(3)}).state_dict()}
    with pytest.raises(InputError, match="net, ema"):
        load_model(linear(1), weights=lightning)
    assert gain(load_model(linear(1), weights=lightning, weights_key="ema")) == 3


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"weight": torch.ones(3, 4)}, "lacks bias"),
        (linear(1).state_dict() | {"more": torch.ones(1)}, "no place for more"),
        (nn.Linear(4, 7).state_dict(), r"weight is \[7, 4\], not \[3, 4\]"),
        ({"epoch": 3}, "no weights, only: epoch"),
        ("absent.pt", "no weights file"),
    ],
)
def test_weights_that_do_not_fit_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        load_model(linear(1), weights=weights)


def test_pickled_code_is_never_run(tmp_path):
    class Toucher:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"state_dict": Toucher()}, tmp_path / "code.pt")
    with pytest.raises(InputError, match="unpickling can run code"):
        load_model(linear(1), weights=tmp_path / "code.pt")
    assert not (tmp_path / "touched").exists()
    (tmp_path / "text.pt").write_text("not a checkpoint")
    with pytest.raises(InputError, match="Cannot read weights"):
        load_model(linear(1), weights=tmp_path / "text.pt")


@pytest.mark.parametrize("identity", [nn.Identity(), lambda x: x])
def test_normalisation_is_inside_the_model(identity):
    model = load_model(identity, mean="10,20,30", std=[2, 4, 5], scale=255)
    expected = torch.tensor([122.5, 58.75, 45.0])
    assert torch.allclose(model(torch.ones(1, 3, 8, 8))[0, :, 0, 0], expected)
    assert torch.allclose(model(torch.ones(1, 8, 8, 3))[0, 0, 0], expected)
    assert model.card.preprocessing.channels == 3


def test_sizes_are_read_from_numbers_or_text():
    given = load_model(linear(1), resize="40x30", crop=24).card.preprocessing
    assert (given.resize, given.crop) == ((40, 30), (24, 24))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"std": 0}, "above 0"),
        ({"mean": "a,b"}, "Cannot read --mean"),
        ({"mean": [1, 2], "std": [1, 2, 3]}, "one per channel"),
        ({"resize": 2.5}, "whole pixels"),
        ({"resize": 32, "crop": 64}, "smaller than the crop"),
        ({"device": "abacus"}, "abacus"),
        ({"headers": {}}, "need a URL"),
        ({"weights_key": "ema"}, "--weights"),
        ({"classes": "absent.txt"}, "no classes file"),
        ({"classes": "a,,b"}, "none of them empty"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        load_model(linear(1), **options)


def test_a_loaded_model_is_reused_and_never_changed():
    net = linear(1)
    model = load_model(net)
    assert model.module is net
    assert load_model(model, device="cpu") is model
    assert load_model(model, classes="a,b,c").card.classes == ("a", "b", "c")
    assert model.card.classes is None
    with pytest.raises(InputError, match="mean cannot change"):
        load_model(model, mean=0.5)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "cat\nsea lion\ndog\n"),
        ("c.txt", '\ufeff# pets\r\n"cat"\r\n\r\n sea lion \r\ndog,'),
        ("c.txt", "cat, sea lion, dog"),
        ("c.csv", "id,name\n2,dog\n0,cat\n1,sea lion"),
        ("c.csv", "name;id\ndog;2.0\ncat;0.0\nsea lion;1.0"),
        ("c.txt", "0: cat\n1: sea lion\n2: dog"),
        ("c.txt", "n00000001 cat\nn00000002 sea lion\nn00000003 dog"),
        ("c.json", json.dumps(["cat", "sea lion", "dog"])),
        ("c.json", json.dumps({"dog": 2, "cat": 0, "sea lion": 1})),
        ("c.json", json.dumps({"id2label": {"2": "dog", "0": "cat", "1": "sea lion"}})),
    ],
)
def test_class_files(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert read_classes(str(tmp_path / name)).classes == ("cat", "sea lion", "dog")


def test_names_may_start_with_numbers_and_a_heading_is_not_guessed(tmp_path):
    (path := tmp_path / "c.txt").write_text("stop\n20 km/h\n30 km/h")
    assert read_classes(path).classes == ("stop", "20 km/h", "30 km/h")
    path.write_text("label\ncat\ndog")
    with pytest.raises(InputError, match="heading"):
        read_classes(path)
    path.write_text("id,name\n")
    with pytest.raises(InputError, match="headings and no classes"):
        read_classes(path)
    (table := tmp_path / "c.csv").write_text("0,cat,checked\n1,dog,checked")
    with pytest.raises(InputError, match="Keep one column"):
        read_classes(table)


def test_a_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(InputError, match="pip install timm"):
        load_model("timm:resnet18")


@pytest.mark.parametrize("name", ["build", "predict"])
def test_types_that_only_a_checker_imports_do_no_harm(tmp_path, name):
    (tmp_path / "typed.py").write_text(
        "import torch\n"
        "def predict(x: np.ndarray) -> Scores:\n    return x.astype('float32')\n"
        "def build() -> Network:\n    return torch.nn.Identity()\n"
    )
    result = epsball.audit(f"{tmp_path}/typed.py:{name}", torch.tensor([[0.55, 0.45]]), eps=0.1)
    assert result.robust_accuracy == 0
