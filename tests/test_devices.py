"""Every search on a device other than the CPU: a simulated one always, and CUDA where there is one."""

from functools import partial

import pytest
import torch
from other_device import other_device
from toys import conv_case, size

import epsball
from epsball.attacks import METHODS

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
