"""An audit from the command line, through a real MLServer on 127.0.0.1."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import pytest

import epsball
from epsball.cli import main

HERE = Path(__file__).parent
PROGRAMS = HERE.parent / ".venv-mlserver" / "bin"
NAMES = "zero,one,two,three,four,five,six,seven,eight,nine"


@pytest.fixture(scope="module")
def mlserver(tmp_path_factory):
    """The server's folder, and the address of its models."""
    if not (PROGRAMS / "mlserver").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run make .venv-mlserver/.installed")
    folder = tmp_path_factory.mktemp("mlserver")
    subprocess.run([PROGRAMS / "python", HERE / "mlserver_digits.py", folder], check=True)
    with ExitStack() as held:
        free = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    ports = dict(zip(("http_port", "grpc_port", "metrics_port"), free, strict=True))
    # `host` binds all three ports.
    (folder / "settings.json").write_text(json.dumps({"host": "127.0.0.1", "parallel_workers": 0, **ports}))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLSERVER_")}
    models = f"http://127.0.0.1:{ports['http_port']}/v2/models"
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [PROGRAMS / "mlserver", "start", folder], cwd=folder, env=environment, stdout=log, stderr=log
        )
    try:
        for _ in range(1200):
            with suppress(httpx.TransportError):
                replies = [
                    httpx.get(f"{models}/{name}/ready", trust_env=False) for name in ("scores", "labels")
                ]
                if all(reply.is_success for reply in replies):
                    break
            assert process.poll() is None, (folder / "log").read_text()
            time.sleep(0.2)
        yield folder, models
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(("name", "options"), [("scores", []), ("labels", ["--classes", NAMES])])
def test_the_servers_count_of_rows_is_the_reports(mlserver, name, options, monkeypatch, capsys):
    folder, models = mlserver
    monkeypatch.chdir(folder)
    line = f"audit {models}/{name} digits.npz --eps 0.2 --queries 150 --rate 1000 --out out-{name}"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), *options])
    assert capsys.readouterr().err.startswith(f"Sending at most 1,800 queries to {models}/{name}")

    result = epsball.load(f"out-{name}")
    received = sum(map(int, Path(f"{name}.rows").read_text().split()))
    assert result.queries.sum() == result.cost.forward == received
    assert result.queries.max() <= 150
    assert result.setup.access == name

    model, data = np.load(f"{name}.npz"), np.load("digits.npz")
    predictions = (result.x.reshape(12, 64) @ model["weight"].T + model["bias"]).argmax(1)
    assert (predictions != data["y"]).tolist() == result.fooled.tolist()
    assert np.abs(result.x - data["x"]).max() <= 0.2 + 1e-6
    assert result.clean_accuracy > 0.8
    assert result.robust_accuracy < 0.5


def test_an_unknown_model_is_bad_input(mlserver, monkeypatch, capsys):
    folder, models = mlserver
    monkeypatch.chdir(folder)
    with pytest.raises(SystemExit, match="2"):
        main(["audit", f"{models}/other", "digits.npz"])
    assert "answered 404: Model other not found" in capsys.readouterr().err
