"""Images at their full size, and examples that hold under shifts, turns and light."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from formats import to_onnx
from PIL import Image
from torch import nn
from torchvision import transforms
from torchvision.transforms import functional
from toys import Apply, Spy, linear_case

import epsball
from epsball import InputError, load_model
from epsball.core.model import Card, Preprocessing
from epsball.models.fronts.full_size import FullSize
from epsball.models.torch import TorchModel

VARY = "shift=1,turn=5,light=0.1"


def smooth_case(inputs=8):
    """A model of coarse features, whose examples can outlast a shift."""
    head, x, _ = linear_case((3, 4, 4), inputs=inputs)
    head[1].weight.data -= head[1].weight.data.mean(1, keepdim=True)
    head[1].bias.data.zero_()
    model = nn.Sequential(nn.AvgPool2d(4), head).eval()
    x = (functional.resize(x, [16, 16]) * 255).byte()
    return model, x, model(x / 255).argmax(1)


@pytest.mark.parametrize("sizes", [[(41, 57)] * 3, [(41, 57), (41, 57), (63, 30), (16, 16)]])
def test_full_size_examples_fool_the_users_own_pipeline(tmp_path, sizes):
    model, x, _ = smooth_case()
    (photos := tmp_path / "photos").mkdir()
    for number, size in enumerate(sizes):
        functional.to_pil_image(functional.resize(x[number], size)).save(photos / f"{number}.png")
    pipeline = transforms.Compose([transforms.Resize(19), transforms.CenterCrop(16), transforms.ToTensor()])

    result = epsball.audit(load_model(model, resize=19, crop=16, full_size=True), photos, eps=24 / 255)
    result.save(tmp_path / "out")
    assert result.setup.access == "gradients"
    assert [row.shape[1:] for row in epsball.load(tmp_path / "out").x] == sizes
    for paths in zip(sorted(photos.iterdir()), sorted((tmp_path / "out/examples").iterdir()), strict=True):
        before, after = map(Image.open, paths)
        assert np.abs(np.asarray(before, int) - np.asarray(after, int)).max() <= 24
        assert model(pipeline(before)[None]).argmax() != model(pipeline(after)[None]).argmax()
    check = epsball.verify(tmp_path / "out", model, photos)
    assert (check.ok, check.confirmed) == (True, len(sizes))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_the_gradient_of_resizing_is_pillows(interpolation):
    used = Preprocessing(12, (9, 10), interpolation, floor_crop=True)
    front = FullSize(TorchModel(nn.Flatten(), Card("net", preprocessing=used)))
    x = torch.full((1, 3, 31, 40), 128 / 255)
    change = torch.randint(-40, 41, x.shape, generator=torch.Generator().manual_seed(0)) / 255
    _, slope = torch.autograd.functional.jvp(front.search_step, x, change)
    assert (front.step(x + change) - front.step(x) - slope).abs().max() < 1.5 / 255


def test_the_rounding_of_a_crop_is_saved(tmp_path):
    model, x, y = smooth_case()
    card = Card("net", preprocessing=Preprocessing(floor_crop=True))
    epsball.attack(TorchModel(model, card), x, y, method="fgsm", eps=0.1).save(tmp_path / "out")
    assert epsball.load(tmp_path / "out").card == card


def share_that_holds(model, result, y):
    """Under torchvision's own shifts, turns and light."""
    moves = [(angle, [across, down]) for angle in (-4, 3) for across in (-1, 1) for down in (-1, 0)]
    x = functional.pad(result.x[result.fooled] / 255, [4], padding_mode="edge")
    bilinear = transforms.InterpolationMode.BILINEAR
    views = [functional.affine(x, *move, 1, [0], bilinear)[..., 4:-4, 4:-4] * 0.95 for move in moves]
    return float(torch.stack([model(view).argmax(1) != y[result.fooled] for view in views]).float().mean())


def test_varied_examples_hold_where_plain_ones_do_not(tmp_path):
    model, x, y = smooth_case()
    spy = Spy(model)
    plain = epsball.audit(spy, x, y, norm="l2", effort="quick")
    varied = epsball.audit(load_model(spy, vary=VARY), x, y, eps=32 / 255)
    assert (plain.queries + varied.queries).sum() == spy.passes
    assert (varied.clean_accuracy, varied.robust_accuracy) == (1, 0)
    assert (model(varied.x / 255).argmax(1) != y).all()
    assert share_that_holds(model, varied, y) >= 0.95 > 0.7 > share_that_holds(model, plain, y)

    varied.save(tmp_path / "out")
    assert epsball.verify(tmp_path / "out", model, x, y).ok
    assert not epsball.verify(plain, model, x, y, vary=VARY).ok


def test_vary_works_from_scores_alone():
    model, x, y = smooth_case(4)
    loaded = load_model(lambda rows: model(rows).detach().numpy(), vary={"shift": 1, "turn": 5})
    result = epsball.audit(loaded, x, y, eps=32 / 255, queries=500)
    assert (result.setup.access, result.robust_accuracy) == ("scores", 0)
    assert share_that_holds(model, result, y) >= 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(
            ({"vary": text}, "Cannot use --vary")
            for text in ("2", "blur=1", "shift=0", "light=1", "turn=nan")
        ),
        ({"full_size": True}, "--resize and --crop"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        load_model(nn.Flatten(), **options)


def test_vary_is_for_images():
    model, x, y = linear_case((24,))
    with pytest.raises(InputError, match="--vary is for images"):
        epsball.audit(load_model(model, vary=VARY), x, y, eps=0.1)


def test_the_stop_sign_example(tmp_path, monkeypatch, capsys):
    model, x, y = smooth_case(16)
    network = nn.Sequential(Apply(lambda rows: rows.permute(0, 3, 1, 2) / 255), model)
    x, stop = x.permute(0, 2, 3, 1).contiguous(), int(y.mode().values)
    np.savez(tmp_path / "signs.npz", x=x, y=y)
    words = [to_onnx(network, x[:2].float(), tmp_path / "net.onnx"), tmp_path / "signs.npz"]
    words += ["--size", 16, "--stop", stop, "--speed-limit", (stop + 1) % 4, "--out", tmp_path / "out"]
    monkeypatch.setattr(sys, "argv", ["stop_sign.py", *map(str, words)])
    runpy.run_path(Path(__file__).parents[1] / "examples/stop_sign.py", run_name="__main__")

    assert "sticker" in capsys.readouterr().out
    for kind in ("faint", "sticker"):
        pictures = [np.asarray(Image.open(path)) for path in (tmp_path / "out" / kind).glob("examples/*.png")]
        assert set(network(torch.tensor(np.stack(pictures)).float()).argmax(1).tolist()) == {(stop + 1) % 4}
    changed = (epsball.load(tmp_path / "out/sticker").x != x[y == stop].numpy()).any((0, 3))
    assert 0 < changed.mean() < 0.25
