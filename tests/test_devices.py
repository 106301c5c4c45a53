"""Every search on a device other than the CPU: a simulated one always, and CUDA where there is one."""

from functools import partial

import pytest
import torch
from other_device import other_device
from torch import nn
from toys import Spy, conv_case, linear_case, optimum, size

import epsball
from epsball.attacks import METHODS
from epsball.engine.hardware import whole_float32

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
RADII = {"linf": 0.06, "l2": 0.6, "l1": 3.0, "l0": 4}


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=NO_GPU)])
def device(request):
    if request.param == "cuda":
        yield torch.device("cuda", 0)
    else:
        with other_device() as simulated:
            yield simulated


def check(job, device, norm, eps, on_device=True, eight_bit=False):
    model, x, y = conv_case(inputs=4)
    given = (x * 255).round().byte() if eight_bit else x
    given, labels = (given.to(device), y.to(device)) if on_device else (given, y)
    result = job(model, given, labels, norm=norm, eps=eps, device=device)
    assert result.x.device == given.device
    assert result.cost.device == str(device)
    examples = result.x.cpu() / (255 if eight_bit else 1)
    assert (size(examples, x, norm) <= (eps or torch.inf) * 1.0001).all()
    assert torch.equal(model(examples).argmax(1) != y, result.fooled.cpu())
    return result.fooled.cpu()


@pytest.mark.parametrize("access", ["gradients", "scores", "labels"])
@pytest.mark.parametrize("norm", RADII)
def test_audit(device, access, norm):
    fixed = (list(RADII).index(norm) + (access == "scores")) % 2 == 0
    job = partial(
        epsball.audit, access=access, effort="quick", queries=None if access == "gradients" else 130
    )
    fooled = check(
        job, device, norm, RADII[norm] if fixed else None, on_device=fixed, eight_bit=norm == "linf"
    )
    assert fixed or fooled.all()


@pytest.mark.parametrize("name", METHODS)
def test_method(device, name):
    method = METHODS[name]
    job = partial(epsball.attack, method=name, steps=3, queries=400)
    check(job, device, method.norms[0], RADII[method.norms[0]] if method.needs_radius else None)


def test_a_device_finds_what_the_cpu_does_and_the_model_stays_where_it_is(device):
    model, x, y = conv_case(24)
    there, here = (
        epsball.audit(model, x, y, eps=0.01, effort="quick", device=each) for each in (device, "cpu")
    )
    assert next(model.parameters()).is_cpu
    assert 0 < here.robust_accuracy < 1
    assert abs(there.robust_accuracy - here.robust_accuracy) <= 1.01 / 24


def test_the_simulated_device_is_strict():
    with other_device() as device, pytest.raises(RuntimeError, match="two devices"):
        torch.ones(2, device=device) + torch.ones(2)


def test_unchanged_values_come_back_as_a_cpu_would_scale_them(device):
    model, x, y = conv_case(inputs=2)
    result = epsball.attack(
        model, (x * 255).round().byte(), y, method="sigma-zero", steps=10, grid=False, device=device
    )
    assert result.fooled.all()
    assert torch.equal(size(result.x, x, "l0"), result.distance)


class Recurrent(nn.Module):
    def __init__(self, kind, packed):
        super().__init__()
        self.layers, self.head, self.packed = (
            kind(2, 8, 2, dropout=0.5, batch_first=True),
            nn.Linear(8, 3),
            packed,
        )

    def forward(self, x):
        if not self.packed:
            return self.head(self.layers(x)[0][:, -1])
        return self.head(self.layers(nn.utils.rnn.pack_sequence(list(x)))[0].data[-len(x) :])


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=NO_GPU)])
@pytest.mark.parametrize(("kind", "packed"), [(nn.LSTM, False), (nn.GRU, True)])
def test_recurrent_layers_give_their_own_gradient(place, kind, packed):
    torch.manual_seed(0)
    model, x = Recurrent(kind, packed).eval(), (0.2 + 0.6 * torch.rand(12, 5, 2)).requires_grad_()
    y = model(x).argmax(1)
    (gradient,) = torch.autograd.grad(nn.functional.cross_entropy(model(x), y), x)
    for rows in (4, 12):  # the first reuses the opening pass
        result = epsball.attack(model, x[:rows].detach(), y[:rows], method="fgsm", eps=0.1, device=place)
        assert ((result.x - x[:rows]).sign() == gradient[:rows].sign()).float().mean() > 0.97


@NO_GPU
@pytest.mark.parametrize("access", ["gradients", "labels"])
def test_the_smallest_examples_hold_on_a_cpu_and_under_tf32(access):
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten()]
    model, x = nn.Sequential(*layers, nn.Linear(64 * 144, 10)).eval(), torch.rand(256, 3, 16, 16)
    model[-1].bias.data -= model(x).detach().mean(0)
    y = model(x).argmax(1)
    queries = 300 if access == "labels" else None
    result = epsball.audit(
        model, x, y, norm="l2", effort="quick", access=access, queries=queries, device="cuda"
    )
    assert result.fooled.all()
    assert (model(result.x).argmax(1) != y).all()
    assert (model.cuda()(result.x.cuda()).argmax(1).cpu() != y).float().mean() > 0.97


def test_an_example_that_only_tf32_could_hide_still_counts(monkeypatch):
    model, x, y = linear_case(inputs=1)
    model[1].bias.data += 100  # so that the noise of TF32 is more than the radius can gain
    eps = float(optimum(model, x, y, "linf")) + 1e-4
    monkeypatch.setattr("epsball.engine.opening.contact.has_tf32", lambda *_: True)
    result = epsball.audit(model, x, y, eps=eps, effort="quick")
    assert result.robust_accuracy == 0
    assert "close-calls" in [each.code for each in result.findings]
    wider = epsball.audit(model, x, y, eps=eps + 0.01, effort="quick")
    assert "close-calls" not in [each.code for each in wider.findings]


def test_tf32_is_put_back_as_it_was():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    before = cudnn.allow_tf32, cudnn.conv.fp32_precision, matmul.fp32_precision
    with whole_float32(torch.device("cuda")):
        assert (cudnn.allow_tf32, cudnn.conv.fp32_precision, matmul.fp32_precision) == (False, "ieee", "ieee")
    assert (cudnn.allow_tf32, cudnn.conv.fp32_precision, matmul.fp32_precision) == before


def test_rows_that_fill_a_batch_up_are_counted_and_change_nothing(monkeypatch):
    model, x, y = conv_case(21)
    job = partial(epsball.attack, x=x, y=y, method="bim", eps=0.01)
    plain, spy = job(model), Spy(model)
    monkeypatch.setattr("epsball.engine.opening.forms.grain", lambda *_: 8)
    filled = job(spy)
    assert torch.allclose(filled.x, plain.x)
    assert plain.queries.sum() < filled.queries.sum() == spy.passes
