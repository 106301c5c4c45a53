"""What every named attack must do, on an image and on a table."""

import pytest
import torch
from toys import IMAGE, TABLE, Apply, Spy, linear_case, optimum, size

import epsball
from epsball.attacks import METHODS

CASES = [
    pytest.param(name, norm, shape, id=f"{name}-{norm}-{len(shape)}d")
    for name, attack in METHODS.items()
    for norm in attack.norms
    if norm != "l0-pixels"
    for shape in (IMAGE, TABLE)
]
QUERIES = 2000


def run(name, model, x, y, **options):
    attack = METHODS[name]
    if attack.access != "gradients":
        options["queries"] = QUERIES
    if name == "simba":  # its usual step is larger than these models' whole distance
        options["rate"] = 0.01
    elif attack.access == "gradients" and attack.steps > 200:
        options["steps"] = 200
    return epsball.attack(model, x, y, method=name, low_accuracy="ignore", **options)


def slack(name, norm, shape):
    """How far beyond the optimum a method may need to go on a linear model."""
    attack = METHODS[name]
    if attack.access != "gradients":
        return 2.5 if shape == TABLE else 6
    if name == "rfgsm" or (name, norm) == ("gradient", "linf"):  # half goes on noise; not the sign
        return 4
    return 2 if norm in ("l1", "l0") else 1.15


@pytest.mark.parametrize(("name", "norm", "shape"), CASES)
def test_near_the_optimum_inside_the_threat_and_counted(name, norm, shape):
    model, x, y = linear_case(shape, classes=2, inputs=6)
    best = optimum(model, x, y, norm)
    eps = None if METHODS[name].minimises else float(best.median() * slack(name, norm, shape))
    spy = Spy(model)
    result = run(name, spy, x, y, norm=norm, eps=eps)
    found = size(result.x, x, norm)

    assert result.queries.sum() == spy.passes
    assert 0 <= spy.least <= spy.most <= 1
    assert torch.equal(result.fooled, model(result.x).argmax(1) != y)
    assert (found[result.fooled] >= best[result.fooled] * (1 - 1e-4)).all()
    torch.testing.assert_close(result.distance[result.fooled], found[result.fooled])
    if eps is None:
        assert result.fooled.all()
        assert (found / best).median() <= slack(name, norm, shape)
    else:
        assert found.max() <= eps * (1 + 1e-5)
        assert result.fooled[best <= best.median()].all()


@pytest.mark.parametrize("name", METHODS)
def test_one_hopeless_row_does_not_fail_the_batch(name):
    """Wherever the last value is high, the model's output is NaN."""
    linear, x, y = linear_case(TABLE, classes=2, inputs=6)
    x[0, -1] = 1.0
    model = Apply(lambda x: linear(x) + torch.where(x[:, -1:] == 1, torch.nan, 0.0))
    norm = METHODS[name].norms[0]
    eps = None if METHODS[name].minimises else {"linf": 0.3, "l2": 1.0, "l1": 3.0}[norm]
    result = run(name, model, x, y, eps=eps)
    assert not result.fooled[0]
    assert result.fooled[1:].sum() >= 4
    assert "nan-output" in [finding.code for finding in result.findings]
