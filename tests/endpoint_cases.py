"""What the tests of model servers share."""

import numpy as np
import pytest
from stand_in import StandIn

import epsball

# Input i is fooled by any radius above GAPS[i], so 0.1 breaks the first six and cannot break the rest.
GAPS = np.array([0.01, 0.015, 0.02, 0.025, 0.03, 0.035, 0.2, 0.25, 0.3, 0.35])
Y = np.arange(10) % 2
X = np.tile((0.5 + GAPS * (2 * Y - 1)).reshape(-1, 1, 1, 1), (1, 1, 4, 4)).astype(np.float32)
BROKEN = [True] * 6 + [False] * 4


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("EPSBALL_TOKEN", raising=False)
    monkeypatch.setattr("epsball.models.endpoint.transport.FIRST_WAIT", 0.001)
    running = StandIn()
    yield running
    running.stop()


def connect(url, **options):
    return epsball.load_model(url, **{"rate": 1e6} | options)


def square(model, x=X, y=Y, **options):
    return epsball.attack(model, x, y, **{"method": "square", "eps": 0.1, "queries": 60} | options)
