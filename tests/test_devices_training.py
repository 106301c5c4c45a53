"""Every job that trains, on a device other than the CPU: a simulated one always, and CUDA if there is one."""

import copy
import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import pairwise

import pandas as pd
import pytest
import torch
from other_device import other_device
from privacy_cases import records, ridge
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.data import DataLoader, TensorDataset
from toys import conv_case, linear_case, optimum

import epsball
from epsball.privacy.evidence.metrics import auc
from epsball.substitutes import boundary, copying, recipes
from epsball.substitutes.student import Lesson
from epsball.training.adversarial import REMEASURE

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
HARDEN = {"eps": 0.02, "epochs": 1, "batch": 16, "held_out": 2, "low_accuracy": "ignore"}
CHAIN = {"queries": 3500, "shadows": 4, "low_accuracy": "ignore"}
pytestmark = pytest.mark.filterwarnings("ignore:The hardened model", "ignore:Hardening cost")


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=NO_GPU)])
def device(request, monkeypatch):
    """The simulated device is slow, so it shows only that a job runs, and trains next to nothing."""
    if request.param == "cuda":
        yield torch.device("cuda", 0)
        return
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda weight: None)
    for module in (boundary, copying, recipes):
        for name in vars(module).keys() & {"WHOLE", "FOR_EXAMPLES", "BETWEEN"}:
            monkeypatch.setattr(module, name, Lesson(1, most=1))
    monkeypatch.setattr(boundary, "ROUNDS", 2)
    monkeypatch.setattr("epsball.privacy.attacks.learned.SEEN", 1)
    monkeypatch.setattr("epsball.privacy.attacks.learned.LEAST_STEPS", 2)
    monkeypatch.setattr("epsball.workflows.chain.networks.UPDATES", 2)
    monkeypatch.setattr("epsball.workflows.chain.networks.SHADOW_EPOCHS", 1)
    monkeypatch.setattr("epsball.privacy.shadows.synthesis.LONGEST", 4)
    monkeypatch.setattr("epsball.workflows.chain.scouting.SHADOW_RECORDS", 60)
    with other_device() as simulated:
        yield simulated


@pytest.fixture
def cuda():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device("cuda", 0)


@contextmanager
def trained_on(device):
    """Checks that some optimiser took a step on this device."""
    seen = set()
    with register_optimizer_step_pre_hook(
        lambda optimiser, *_: seen.add(optimiser.param_groups[0]["params"][0].device)
    ):
        yield
    assert device in seen


def global_state():
    cudnn = torch.backends.cudnn
    states = [torch.get_rng_state(), *torch.cuda.get_rng_state_all()]
    return [each.tolist() for each in states], cudnn.deterministic, cudnn.benchmark


def run(job, device, model, essence):
    """`job(model, place, **options)`. On a GPU it runs again, with the model and the data put there first."""
    state, weights = global_state(), copy.deepcopy(model.state_dict())
    with trained_on(device):
        result = job(model, lambda each: each, device=device)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    if device.type == "cuda":
        there = copy.deepcopy(model).to(device)
        again = job(there, lambda each: each.to(device))
        torch.testing.assert_close(essence(again), essence(result), rtol=0, atol=0, check_device=False)
        torch.testing.assert_close(there.state_dict(), weights, rtol=0, atol=0, check_device=False)
    assert global_state() == state
    return result


@pytest.mark.parametrize(("recipe", "norm", "eps"), [("boundary", "linf", 0.03), ("papernot", "l0", 3)])
def test_transfer_on_images(device, recipe, norm, eps):
    model, x, y = conv_case(64)
    queries = 400 if device.type == "cuda" else 60

    def job(model, place, **options):
        held = {"seeds": place(x[16:]), "queries": queries, "recipe": recipe, "steps": 2}
        return epsball.transfer(model, place(x[:16]), place(y[:16]), eps=eps, norm=norm, **held, **options)

    result = run(job, device, model, lambda result: result.x)
    assert torch.equal(model(result.x).argmax(1) != y[:16], result.fooled)


def test_transfer_on_a_table_with_a_ready_substitute(device):
    model, x, y = linear_case((6,), 3, 80)
    frame = pd.DataFrame(x.numpy())
    eps = float(optimum(model, x, y, "linf").median())
    held = {"pool": frame[20:], "substitutes": model, "queries": 60, "steps": 3}
    with trained_on(device):
        result = epsball.transfer(model, frame[:20], y[:20], eps=eps, norm="l2", device=device, **held)
    assert (model(torch.tensor(result.x.to_numpy())).argmax(1) != y[:20]).tolist() == result.fooled.tolist()


def test_extraction_gives_a_copy_on_the_device(device, tmp_path):
    model, x, y = linear_case((6,), 3, 200)

    def job(model, place, **options):
        return epsball.extract(model, place(x), place(y), queries=150, **options)

    result = run(job, device, model, lambda result: result.module.state_dict())
    assert next(result.module.parameters()).device == device
    if device.type == "cuda":
        assert result.agreement > 0.8
        result.save(tmp_path)
        saved = epsball.load(tmp_path).module(x)
        torch.testing.assert_close(saved, result.module(x.to(device)).cpu(), rtol=1e-3, atol=1e-3)


def naming_no_device(x, y, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(x.shape[1], 4))
    optimiser = torch.optim.SGD(model.parameters(), 1.0)
    for _ in range(100 if x.is_cuda else 2):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x - 0.45), y).backward()
        optimiser.step()
    model[0].bias.data -= 0.45 * model[0].weight.data.sum(1)
    return model


@pytest.mark.parametrize("options", [{}, {"access": "labels", "shadow_data": "marginals", "queries": 800}])
def test_membership(device, options):
    sets = records(60, 0), records(60, 1)

    def job(model, place, **more):
        placed = [tuple(map(place, each)) for each in sets]
        return epsball.membership(model, *placed, train=naming_no_device, shadows=4, **options, **more)

    result = run(job, device, ridge(*sets[0]), lambda result: result.scores)
    assert auc(*result.sides("correctness")) > 0.7


def with_a_loader(x, y, seed):
    ((x, y),) = DataLoader(TensorDataset(x, y), len(x), shuffle=True)
    return ridge(x + torch.zeros(x.shape[1], device="cpu"), y)


def test_a_recipe_that_works_only_on_the_cpu_runs_there_and_a_faulty_one_is_tried_once(device):
    sets, calls = (records(60, 0), records(60, 1)), []
    audited = partial(epsball.membership, ridge(*sets[0]), *sets, shadows=2, device=device)
    assert audited(train=lambda x, y, seed: calls.append(x.device) or with_a_loader(x, y, seed)).auc > 0.7
    assert calls[:3] == [device, device, torch.device("cpu")]
    calls.clear()
    with pytest.raises(epsball.InputError, match="invalid for input"):
        audited(train=lambda x, y, seed: calls.append(x.device) or x.view(7, 11))
    assert calls == [device]


def test_shadows_train_on_a_gpu_in_other_processes(cuda):
    sets = records(60, 0), records(60, 1)
    audited = partial(epsball.membership, ridge(*sets[0]), *sets, train=naming_no_device, shadows=3)
    alone, spread = (audited(device=cuda, workers=count).scores for count in (1, 2))
    assert spread == pytest.approx(alone, abs=1e-3)


def test_chain(device):
    members, (x, y) = records(100, 0, 30), records(20, 1, 30)

    def job(model, place, **options):
        known = tuple(map(place, members))
        return epsball.chain(model, place(x), place(y), members=known, **CHAIN, **options)

    result = run(job, device, model := ridge(*members), lambda result: result.x)
    assert torch.equal(model(result.x).argmax(1) != y, result.fooled)


class Waits(TorchDispatchMode):
    """Counts the steps at which the host must wait for the device."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if args and isinstance(args[0], torch.Tensor) and not args[0].is_cpu:
            name = function.overloadpacket.__name__
            if name in ("_local_scalar_dense", "nonzero", "equal") or getattr(result, "is_cpu", False):
                self.counts[name] += 1
        return result


def test_hardening_waits_for_the_device_only_now_and_then(device):
    (model, x, y), waits, totals = conv_case(80), Waits(), {}

    def progress(event):
        if event.stage.startswith("epoch"):
            totals[event.done] = waits.counts.total()

    with trained_on(device), waits:
        options = HARDEN | {"batch": 7, "steps": 8, "progress": progress, "device": device}
        stronger = epsball.harden(model, (x * 255).byte(), y, **options)
    waited = {after for before, after in pairwise(totals) if totals[after] > totals[before]}
    assert waited == {1 + REMEASURE, max(totals)}  # to fit the blur again, and to audit the result
    assert next(stronger.parameters()).device == device
    assert next(model.parameters()).is_cpu


@pytest.mark.parametrize(
    ("method", "norm"), [("pgd", "linf"), ("trades", "l2"), ("fast", "linf"), ("pgd", "l1")]
)
def test_hardening_on_a_gpu_repeats(cuda, method, norm):
    model, x, y = conv_case(200)
    model.insert(3, nn.Dropout(0.1).eval())

    def job(model, place, **options):
        return epsball.harden(model, place(x), place(y), method=method, norm=norm, **HARDEN, **options)

    run(job, cuda, model, lambda stronger: stronger.state_dict())


def test_hardening_in_bfloat16_on_a_gpu_works_and_goes_on_after_a_stop(cuda, tmp_path):
    generator = torch.Generator().manual_seed(0)
    y = torch.randint(2, (1000,), generator=generator)
    x = 0.2 + 0.5 * y.view(-1, 1, 1, 1) + 0.1 * torch.rand(1000, 3, 32, 32, generator=generator)
    stages = [(nn.Conv2d(width, 64, 3, 2), nn.BatchNorm2d(64), nn.ReLU()) for width in (3, 64, 64)]
    model = nn.Sequential(*(layer for each in stages for layer in each), nn.Flatten(), nn.Linear(576, 2))
    options = HARDEN | {"eps": 0.1, "epochs": 3, "held_out": 50, "device": cuda}

    def stop(event):
        if event.stage.startswith("epoch") and event.done > 0.6 * event.total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        epsball.harden(model, x, y, out=tmp_path, progress=stop, **options)
    resumed, whole = (epsball.harden(model, x, y, out=out, **options) for out in (tmp_path, None))
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert resumed.hardening["after"]["robust_accuracy"] > 0.9
