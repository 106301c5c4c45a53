"""Adversarial training, on data whose best robust accuracy is known."""

import copy
import json
import random

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import epsball
from epsball.cli import main
from epsball.training import adversarial
from epsball.training.learner import Attacker
from epsball.training.loop import fit
from epsball.training.muon import orthogonal

pytestmark = pytest.mark.filterwarnings("ignore:The hardened model is less")  # after a few updates it may be
EPS = 0.1
BRIEF = {"eps": EPS, "epochs": 2, "learning_rate": 0.3, "batch": 32, "held_out": 8}


def data(rows=400, seed=0):
    """One value tells the class by far more than the radius, and 63 tell it by less."""
    generator = torch.Generator().manual_seed(seed)
    y = torch.randint(2, (rows,), generator=generator)
    x = 0.5 + 0.05 * (2 * y[:, None] - 1) + 0.02 * torch.randn(rows, 64, generator=generator)
    x[:, 0] = 0.1 + 0.8 * y
    return x, y


def fragile():
    layer = nn.utils.skip_init(nn.Linear, 64, 2)
    layer.weight.data = torch.tensor([[-0.1], [0.1]]).repeat(1, 64)
    layer.bias.data = -0.5 * layer.weight.data.sum(1)
    return layer


def exactly_robust(layer, x, y, dual=1, eps=EPS):
    slope, bias = layer.weight[1] - layer.weight[0], layer.bias[1] - layer.bias[0]
    return float(((x @ slope + bias) * (2 * y - 1) > eps * slope.norm(p=dual)).float().mean())


class Net(nn.Module):
    """With much that trips a trainer: `view`, batch norm, dropout, tied weights and a final softmax."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.body = nn.Sequential(
                nn.Conv2d(1, 4, 3, 2), nn.BatchNorm2d(4, momentum=0.7), nn.ReLU(), nn.Dropout(0.1)
            )
            self.head = self.tied = nn.Linear(36, 2)

    def forward(self, x):
        return self.head(self.body(x).view(len(x), -1)).softmax(1)


def images(rows=130):
    x, y = data(rows)
    return (x * 255).round().byte().view(-1, 1, 8, 8), y


@pytest.mark.parametrize(
    ("method", "norm", "eps", "dual"),
    [("pgd", "linf", EPS, 1), ("trades", "linf", EPS, 1), ("fast", "linf", EPS, 1), ("pgd", "l2", 0.45, 2)],
)
def test_a_fragile_model_becomes_robust(method, norm, eps, dual):
    model, fresh = fragile(), data(seed=1)
    stronger = epsball.harden(model, *data(), eps=eps, norm=norm, method=method, epochs=12)
    assert exactly_robust(model, *fresh, dual, eps) < 0.4
    assert exactly_robust(stronger, *fresh, dual, eps) > 0.95
    assert stronger.hardening["before"]["robust_accuracy"] < 0.4 < 0.9 < stronger.hardening["robust_accuracy"]


def test_l1_training_spreads_the_weights():
    model = fragile()
    model.weight.data[:, 1] *= 20
    model.bias.data = -0.5 * model.weight.data.sum(1)
    stronger = epsball.harden(model, *data(), eps=0.45, norm="l1", epochs=4, steps=5, held_out=4)
    assert (
        exactly_robust(model, *data(), torch.inf, 0.45)
        < 0.5
        < exactly_robust(stronger, *data(), torch.inf, 0.45)
    )


def test_the_model_and_the_generators_are_left_alone_and_a_seed_repeats():
    model = Net().double().requires_grad_(False).train()
    kept, states = copy.deepcopy(model.state_dict()), (torch.get_rng_state(), random.getstate())
    with torch.inference_mode():
        first = epsball.harden(model, *images(), low_accuracy="ignore", **BRIEF)
    second = epsball.harden(model, *images(), low_accuracy="ignore", **BRIEF)
    torch.testing.assert_close(model.state_dict(), kept, rtol=0, atol=0)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), states[0])
    assert random.getstate() == states[1]
    assert (type(first), first.head.weight.dtype, first.training, model.training) == (
        Net,
        torch.float64,
        False,
        True,
    )
    assert not torch.equal(first.head.weight, model.head.weight)


def test_a_frozen_layer_stays_as_it_is():
    model = Net()
    model.body[0].requires_grad_(False)
    stronger = epsball.harden(model, *images(), low_accuracy="ignore", **BRIEF)
    assert torch.equal(stronger.body[0].weight, model.body[0].weight)


def test_nothing_held_out_is_trained_on_even_as_a_copy(monkeypatch):
    x, y = data(100)
    seen, climb = [], Attacker.climb
    monkeypatch.setattr(
        Attacker, "climb", lambda self, steps: seen.append(self.block.origin) or climb(self, steps)
    )
    report = epsball.harden(fragile(), x, y, test=(x[:30], y[:30]), eps=EPS, epochs=1).hardening
    assert float(torch.cdist(torch.cat(seen), x[:30]).min()) > 0.05
    assert (report["inputs"], report["training"]["repeats_left_out"]) == (30, 30)
    assert len(torch.cat(seen)) == report["training"]["trained_on"] == 70 - report["training"]["validated_on"]


def test_a_run_that_is_stopped_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("epsball.workflows.hardening.FEWEST_TO_CHOOSE", 10)
    settings, done = BRIEF | {"low_accuracy": "ignore", "epochs": 4}, []

    def watch(event):
        if event.stage.startswith("epoch"):
            done.append(event.done)
            if done == list(range(1, 11)):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        epsball.harden(Net(), *images(), out=tmp_path, progress=watch, **settings)
    resumed = epsball.harden(Net(), *images(), out=tmp_path, progress=watch, **settings)
    assert done[10:] == list(range(10, 17))  # from the checkpoint after 9 updates, within an epoch
    whole = epsball.harden(Net(), *images(), **settings)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert not list(tmp_path.glob("unfinished*"))


def test_the_guard_lengthens_an_attack_that_the_model_defeats(monkeypatch):
    monkeypatch.setattr(adversarial, "RAMP", 1e-9)
    still = {"eps": EPS, "method": "fast", "epochs": 3, "held_out": 8, "learning_rate": 1e-6}
    assert epsball.harden(fragile(), *data(), **still).hardening["training"]["final_steps"] == 1
    climb = Attacker.climb
    monkeypatch.setattr(Attacker, "climb", lambda self, n: climb(self, n) if n > 1 else self.block.origin)
    assert epsball.harden(fragile(), *data(), **still).hardening["training"]["final_steps"] == 2


def test_the_command_saves_weights_for_the_users_own_class(tmp_path, capsys, monkeypatch):
    (tmp_path / "net.py").write_text("from test_harden import Net\nnet = Net()\n")
    x, y = images()
    np.savez(tmp_path / "data.npz", x=x.numpy(), y=y.numpy())
    monkeypatch.setattr("epsball.workflows.hardening.FEWEST_TO_CHOOSE", 10)
    words = ["harden", f"{tmp_path}/net.py:net", str(tmp_path / "data.npz"), "--eps", "0.1", "--epochs", "8"]
    with pytest.raises(SystemExit, match="0"):
        main(
            [*words, "--mean", "0.5", "--out", str(out := tmp_path / "out"), "--json", "--allow-low-accuracy"]
        )
    summary, own = json.loads(capsys.readouterr().out), Net()
    own.load_state_dict(load_file(out / "weights.safetensors"))
    after = epsball.load(out / "after")
    assert (own.eval()(after.x / 255 - 0.5).argmax(1).numpy() == after.samples.prediction).all()
    assert summary["after"]["robust_accuracy"] == after.robust_accuracy
    assert (
        summary["training"]["chosen_epoch"]
        == max(
            summary["training"]["checkpoints"],
            key=lambda c: (c["robust_accuracy"], c["clean_accuracy"], c["epoch"]),
        )["epoch"]
    )
    assert epsball.compare(out / "before", out / "after").entries[1].robust.inputs == 13
    assert len(summary["training"]["checkpoints"]) == 5
    assert "(kept)" in (out / "report.html").read_text()


def test_a_constant_model_is_called_useless():
    x, _ = data(200)
    with pytest.warns(UserWarning, match="same class"):
        epsball.harden(fragile(), x, torch.arange(200) % 4 // 3, eps=0.9, epochs=10, low_accuracy="ignore")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model": lambda x: x[:, :2]}, "torch module"),
        ({"eps": None}, "needs the radius"),
        ({"eps": 8}, "8/255"),
        ({"norm": "l0"}, "linf, l2, l1"),
        ({"method": "madry"}, "pgd, trades, fast"),
        ({"epochs": 0}, "at least 1"),
        ({"learning_rate": float("nan")}, "positive"),
        ({"epoch": 3}, "no option 'epoch'"),
        ({"limit": 8}, "left to train on"),
        ({"test": data()}, "equal held-out ones"),
        ({"test": (torch.rand(4, 3), torch.zeros(4).long())}, "one shape"),
        ({"y": data()[1] * 2}, "the label 2"),
        ({"learning_rate": 1e38}, "Lower the learning rate"),
    ],
)
def test_bad_input_is_explained(changes, words):
    x, y = data()
    with pytest.raises(epsball.InputError, match=words):
        epsball.harden(**{"model": fragile(), "x": x, "y": y, "eps": EPS, "epochs": 1} | changes)


def test_a_step_is_nearly_orthogonal_and_keeps_its_direction():
    matrix = torch.randn(30, 8, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -1.5, 8)
    step, (left, _, right) = orthogonal(matrix).float(), torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(step - left @ right, 2) < 0.4


def test_the_loop_leaves_no_batch_of_one_for_batch_norm():
    model, (x, y) = nn.Sequential(nn.BatchNorm1d(64), fragile()), data(65)
    fit(model, x, y, epochs=2, generator=torch.Generator().manual_seed(0), batch=64)
    assert int(model[0].num_batches_tracked) == 4
