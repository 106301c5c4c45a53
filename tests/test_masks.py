"""A mask confines every query and every example to its region."""

import numpy as np
import pytest
import torch
from PIL import Image
from toys import IMAGE, Apply, linear_case

import epsball
from epsball.attacks import METHODS

REGION = np.zeros(IMAGE[1:], bool)
REGION[2:6, 3:8] = True


def watched(model, x, outside):
    """The model, for one input, failing any query that differs from it `outside`."""

    def forward(rows):
        assert not ((rows != x) & torch.from_numpy(outside)).any()
        return model(rows)

    return Apply(forward)


@pytest.mark.parametrize("name", METHODS)
def test_no_method_looks_outside_the_mask(name):
    model, x, y = linear_case(classes=2, inputs=1)
    attack = METHODS[name]
    eps = None if attack.minimises else {"linf": 0.3, "l2": 2.0, "l1": 8.0}[attack.norms[0]]
    brief = (
        {"steps": min(attack.steps, 30)}
        if attack.access == "gradients" and attack.steps > 1
        else {"queries": 300}
    )
    result = epsball.attack(watched(model, x, ~REGION), x, y, method=name, eps=eps, mask=REGION, **brief)
    assert result.fooled.all()
    assert not ((result.x != x).numpy() & ~REGION).any()


@pytest.mark.parametrize("access", ["gradients", "scores"])
def test_the_audit_reaches_the_optimum_within_the_mask(access):
    model, x, y = linear_case(classes=2, inputs=4)
    slope = (model[1].weight[1] - model[1].weight[0]).view(IMAGE)[:, REGION]
    best = (model(x).diff().abs()[:, 0] / slope.norm()).detach()
    result = epsball.audit(model, x, y, norm="l2", mask=REGION, access=access, effort="quick")
    assert (result.distance >= best * 0.9999).all()
    assert (result.distance / best).median() < (1.02 if access == "gradients" else 1.3)


def test_each_8_bit_image_can_have_its_own_mask_file(tmp_path):
    model, x, _ = linear_case(inputs=4)
    x = (x * 255).byte().movedim(1, -1).contiguous()
    masks = np.stack([np.roll(REGION, shift, 1) for shift in range(4)])
    for number, mask in enumerate(masks):
        Image.fromarray(mask).save(tmp_path / f"{number}.png")
    net = Apply(lambda rows: model(rows.movedim(-1, 1)))
    result = epsball.audit(net, x, eps=60 / 255, mask=tmp_path, rows=[3, 1])
    moved = (result.x != x[[3, 1]]).any(-1).numpy()
    assert result.fooled.all()
    assert not (moved & ~masks[[3, 1]]).any()

    result.save(tmp_path / "out")
    saved = epsball.load(tmp_path / "out")
    assert epsball.verify(saved, net, x).ok
    saved.examples[0, 0, 0, 0] += 1
    assert "outside the threat model" in epsball.verify(saved, net, x).problems[0]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (np.ones((5, 5)), "shape"),
        (REGION * 0, "no change"),
        (REGION / 2, "true or 1"),
        ("none.png", "no mask"),
    ],
)
def test_an_unusable_mask_is_refused(mask, message):
    with pytest.raises(epsball.InputError, match=message):
        epsball.audit(*linear_case(), eps=0.1, mask=mask)


def test_a_mask_painted_on_a_transparent_layer_allows_only_the_paint(tmp_path):
    model, x, y = linear_case(inputs=2)
    paint = np.uint8(REGION) * 255
    layer = Image.fromarray(np.dstack([paint] * 4))
    layer.save(tmp_path / "layer.png")
    for mask in (layer, tmp_path / "layer.png"):
        result = epsball.attack(model, x, y, method="fgsm", eps=0.1, mask=mask)
        assert ((result.x != x).any(1).any(0).numpy() == REGION).all()


def test_a_folder_of_masks_may_hold_hidden_files_and_its_order_is_told(tmp_path):
    for name in ("9.png", "10.png"):
        Image.fromarray(REGION).save(tmp_path / name)
    (tmp_path / "._9.png").write_text("Finder's notes")
    result = epsball.attack(*linear_case(inputs=2), method="fgsm", eps=0.1, mask=tmp_path)
    assert any("10.png before 9.png" in each.text for each in result.findings)
