"""What every named attack must do, on an image, on an array and on a mixed table."""

import numpy as np
import pandas as pd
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
        options.setdefault("queries", QUERIES)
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


SCALES = torch.tensor([1e-3, 1.0, 50.0, 1000.0]).double().repeat(6)  # every fourth column is whole


class Mixed:
    """`linear_case` in assorted units, with a one-hot group, missing cells and a tempting fixed column."""

    def __init__(self):
        self.linear, x, self.y = linear_case(TABLE, classes=2, inputs=6)
        cells = x * SCALES
        cells[:, 3::4] = cells[:, 3::4].round()
        self.x, self.valid = (cells / SCALES).float(), True
        self.frame = (
            pd.DataFrame(cells.numpy()).add_prefix("x").astype({f"x{at}": int for at in range(3, 24, 4)})
        )
        self.constraints = {
            "bounds": {name: [0, scale] for name, scale in zip(self.frame, SCALES.tolist(), strict=True)}
            | {"lever": [0, 9]},
            "units": dict(zip(self.frame, SCALES.tolist(), strict=True)),
            "fixed": ["lever"],
            "one_hot": ["kind_*"],
        }
        self.frame = self.frame.assign(
            kind_a=[1, 0] * 3, kind_b=[0, 1] * 3, kind_c=0, lever=1.0, gaps=[np.nan] * 5 + [0.5]
        )

    def __call__(self, cells):
        numbers, kinds, lever, gaps = cells.split([24, 3, 1, 1], 1)
        self.valid &= bool(
            (numbers[:, 3::4] % 1 == 0).all()
            and ((numbers >= 0) & (numbers <= SCALES * (1 + 1e-6))).all()
            and (kinds.sort().values == torch.tensor([0, 0, 1])).all()
            and (lever == 1).all()
        )
        extra = 100 * (lever - 1) + 1e-5 * kinds[:, 2:] + 1e-5 * gaps.nan_to_num(0)
        return self.linear((numbers / SCALES).float()) + extra * torch.tensor([0, 1])


@pytest.mark.parametrize(("name", "norm"), [case.values[:2] for case in CASES if case.values[2] == TABLE])
def test_on_a_mixed_table(name, norm):
    table = Mixed()
    best, allowed = optimum(table.linear, table.x, table.y, norm), 1.1 * slack(name, norm, TABLE)
    eps = None if METHODS[name].minimises else float(best.median() * allowed)
    spy = Spy(Apply(table))
    fewer = {"queries": 600} if name == "rays" else {}  # it asks one point at a time
    result = run(name, spy, table.frame, table.y, norm=norm, eps=eps, constraints=table.constraints, **fewer)
    cells = torch.tensor(result.x.to_numpy(float))
    distance = torch.from_numpy(result.distance)

    assert result.queries.sum() == spy.passes
    assert table.valid
    assert result.x.dtypes.equals(table.frame.dtypes)
    assert result.x.isna().equals(table.frame.isna())
    assert np.array_equal(result.fooled, table(cells).argmax(1) != table.y)
    assert (distance >= best * (1 - 1e-3))[result.fooled].all()
    if eps is None:
        assert result.fooled.all()
        assert (distance / best).median() <= allowed
    else:
        assert size(cells[:, :24] / SCALES, table.x, norm).max() <= eps * (1 + 1e-4) or norm == "l0"
        assert result.fooled[best <= best.median()].all()
