"""Projections are feasible, idempotent and leave interior points alone; `reach` is the least that works."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from epsball.core import norms
from epsball.core.errors import InputError

ALL = [norms.named(name, 3) for name in norms.NAMES]
seeded = settings(max_examples=40, deadline=None, derandomize=True)


def draw(seed, values=30):
    """Changes and the room for them, around inputs of which many values lie on a bound."""
    generator = torch.Generator().manual_seed(seed)
    x = (torch.rand(5, values, generator=generator) * 1.6 - 0.3).clamp(0, 1)
    return torch.randn(5, values, generator=generator), -x, 1 - x


@pytest.mark.parametrize("norm", ALL, ids=norms.NAMES)
@seeded
@given(seed=st.integers(0, 1000), radius=st.floats(0.01, 8), scale=st.floats(0.01, 10))
def test_projection_is_feasible_and_idempotent(norm, seed, radius, scale):
    change, below, above = draw(seed)
    limit = torch.full((5, 1), radius)
    once = norm.project(change * scale, limit, below, above)
    assert (norm.size(once) <= radius * (1 + 2e-6)).all()
    assert ((once >= below - 1e-7) & (once <= above + 1e-7)).all()
    torch.testing.assert_close(norm.project(once, limit, below, above), once, atol=1e-5, rtol=0)


@pytest.mark.parametrize("norm", ALL, ids=norms.NAMES)
@seeded
@given(seed=st.integers(0, 1000))
def test_projection_leaves_interior_points_alone(norm, seed):
    change, below, above = draw(seed)
    inside = change.clamp(below, above) * 0.9
    torch.testing.assert_close(norm.project(inside, norm.size(inside)[:, None] + 0.5, below, above), inside)


@pytest.mark.parametrize("name", ["l2", "l1"])
def test_projection_uses_the_whole_radius_despite_the_bounds(name):
    change, below, above = draw(0)
    norm = norms.named(name)
    assert (norm.size(norm.project(5 * change, torch.ones(5, 1), below, above)) > 0.999).all()


@pytest.mark.parametrize("norm", ALL, ids=norms.NAMES)
@seeded
@given(seed=st.integers(0, 1000), share=st.floats(0.01, 0.9))
def test_reach_gains_what_was_asked(norm, seed, share):
    gradient, below, above = draw(seed)
    gain = share * norms.total(gradient.abs() * norms.room(gradient, below, above))
    change = norm.reach(gradient, gain, below, above)
    assert (norms.total(gradient * change) >= gain * 0.998).all()
    assert ((change >= below - 1e-7) & (change <= above + 1e-7)).all()


def test_reach_under_l1_matches_a_linear_programme():
    gradient, below, above = draw(3)
    found = norms.L1().size(norms.L1().reach(gradient, torch.full((5, 1), 4.0), below, above))
    for slope, room, size in zip(gradient.abs(), norms.room(gradient, below, above), found, strict=True):
        best = linprog(
            [1] * len(slope), -slope[None].numpy(), [-4.0], bounds=[(0, each) for each in room.tolist()]
        )
        assert size == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.parametrize(
    ("text", "name"), [("Linf", "linf"), ("L∞", "linf"), (float("inf"), "linf"), (2, "l2"), ("L0", "l0")]
)
def test_usual_spellings(text, name):
    assert norms.canonical(text) == name


def test_unknown_norm_lists_the_known():
    with pytest.raises(InputError, match="linf, l2, l1, l0"):
        norms.canonical("l3")
