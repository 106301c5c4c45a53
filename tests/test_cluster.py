"""Jobs on a two-node Ray cluster on 127.0.0.1, and on a private instance."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
import ray
import torch
from PIL import Image
from ray.cluster_utils import Cluster
from sklearn.tree import DecisionTreeClassifier
from torch import nn
from toys import conv_case, linear_case, size

import epsball
from epsball.cluster.connection import loopback_only

EPS = 0.01


@pytest.fixture(scope="module")
def cluster():
    with loopback_only():
        nodes = Cluster()
        for _ in range(2):
            nodes.add_node(num_cpus=1, include_dashboard=False)
        ray.init(nodes.address, log_to_driver=False)
        yield nodes.address
        ray.shutdown()
        nodes.shutdown()


class Watched(nn.Module):
    """Notes each process and node that runs it. The first to reach `fatal` calls is killed."""

    def __init__(self, model, folder, fatal=None):
        super().__init__()
        self.model, self.folder, self.fatal, self.calls = model, folder, fatal, 0

    def forward(self, x):
        self.calls += 1
        if self.calls == 1:
            (self.folder / f"{ray.get_runtime_context().get_node_id()} {os.getpid()}.run").touch()
        if self.calls == self.fatal:
            try:
                (self.folder / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
            except FileExistsError:
                pass
        return self.model(x)


def test_a_killed_worker_costs_no_results(cluster, tmp_path):
    model, x, y = conv_case(1000)
    alone = epsball.audit(model, x, y, eps=EPS)
    watched = Watched(model, tmp_path, fatal=20)
    spread = epsball.audit(watched, x, y, eps=EPS, cluster=cluster)

    assert (tmp_path / "killed").exists()
    nodes, processes = zip(*(path.stem.split() for path in tmp_path.glob("*.run")), strict=True)
    assert len(set(nodes)) == 2
    assert len(set(processes)) > 2
    assert watched.calls == 0
    assert spread.complete
    assert 0.1 < alone.robust_accuracy < 0.9
    assert abs(spread.robust_accuracy - alone.robust_accuracy) <= 1.001 / 500
    assert torch.equal(model(spread.x).argmax(1) != y, spread.fooled)
    assert size(spread.x, x, "linf").max() <= EPS * 1.0001
    assert spread.queries.sum() == spread.cost.forward + spread.cost.backward
    assert spread.provenance.data_hash == alone.provenance.data_hash
    assert epsball.verify(spread, model, x, y).ok


def test_it_listens_on_loopback_alone(cluster):
    listening = [
        connection.laddr.ip
        for child in psutil.Process().children(recursive=True)
        if child.status() != psutil.STATUS_ZOMBIE
        for connection in child.net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert listening
    assert set(listening) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_each_input_keeps_its_own_target_mask_and_limit(cluster):
    model, x, y = linear_case(inputs=10)
    mask = torch.rand(10, *x.shape[1:], generator=torch.Generator().manual_seed(0)) < 0.7
    result = epsball.audit(
        lambda rows: model(torch.as_tensor(rows)).detach(), x, y,
        norm="l2", target=(y + 1) % 4, mask=mask, queries=300, cluster=cluster,
    )  # fmt: skip
    assert torch.equal(model(result.x).argmax(1), (y + 1) % 4)
    assert torch.equal(result.x[~mask], x[~mask])
    assert np.array_equal(result.mask, mask)
    assert 200 < result.queries.max() <= 300


class Noted(torch.utils.data.TensorDataset):
    def __getitem__(self, row):
        self.read.append(row)
        return super().__getitem__(row)


def test_workers_read_their_own_rows(cluster):
    model, x, y = linear_case(inputs=10)
    data = Noted(x, y)
    data.read = []
    result = epsball.attack(model, data, method="fgsm", eps=EPS, rows="2:", cluster=cluster)
    assert data.read == [2]
    assert torch.equal(result.x, epsball.attack(model, x[2:], y[2:], method="fgsm", eps=EPS).x)
    assert result.samples.row.tolist() == list(range(2, 10))


def test_a_stopped_run_goes_on(cluster, tmp_path):
    model, x, y = linear_case(inputs=2000)
    options = {"method": "pgd", "eps": EPS, "steps": 3, "cluster": cluster}

    def stop(event):
        if event.done >= 750:
            raise KeyboardInterrupt

    with pytest.raises(epsball.Interrupted) as stopped:
        epsball.attack(model, x, y, **options, checkpoint=tmp_path, progress=stop)
    assert (stopped.value.result.inputs, stopped.value.result.complete) == (750, False)
    resumed = epsball.attack(model, x, y, **options, checkpoint=tmp_path, resume=True)
    whole = epsball.attack(model, x, y, **options)
    assert torch.equal(resumed.x, whole.x)
    assert resumed.cost.forward == whole.cost.forward
    assert "750 inputs" in str(resumed)


def test_shadows_train_on_the_cluster(cluster):
    def train(x, y, seed):
        return DecisionTreeClassifier(random_state=seed).fit(x, y)

    random = np.random.default_rng(0)
    x, y = random.random((200, 5), np.float32), random.integers(3, size=200)
    given = {"members": (x[:100], y[:100]), "non_members": (x[100:], y[100:]), "train": train, "shadows": 4}
    model = train(x[:100], y[:100], 0)
    here, there = (
        epsball.membership(model, **given, **where) for where in ({"workers": 1}, {"cluster": cluster})
    )
    assert np.array_equal(here.scores, there.scores)
    assert np.mean(there.scores[:100]) > np.mean(there.scores[100:])


def test_a_workers_error_names_its_cause(cluster):
    model, x, y = linear_case()
    with pytest.raises(epsball.InputError, match="Row 11 has the label 9"):
        epsball.audit(model, x, torch.cat([y[:-1], torch.tensor([9])]), eps=EPS, cluster=cluster)


def test_a_model_that_cannot_travel_is_refused():
    model, x, y = linear_case()
    model.rows = (row for row in x)
    with pytest.raises(epsball.InputError, match="cannot be sent"):
        epsball.audit(model, x, y, eps=EPS, workers=2)


def test_without_ray_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    model, x, y = linear_case()
    assert epsball.audit(model, x, y, eps=EPS).complete
    with pytest.raises(epsball.InputError, match=r"\[ray\]"):
        epsball.audit(model, x, y, eps=EPS, workers=2)


def test_the_command_line_starts_workers_of_its_own(tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return torch.stack([0.5 - x.mean((1, 2, 3)), x.mean((1, 2, 3)) - 0.5], 1)\n"
        "net = Net()\n"
    )
    for level in (100, 120, 125, 130, 140, 160):
        (folder := tmp_path / "data" / str(int(level > 127))).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (level,) * 3).save(folder / f"{level}.png")
    words = ["audit", "net.py:net", "data", "--eps", "8/255", "--workers", "2", "--json"]
    ran = subprocess.run(
        [sys.executable, "-m", "epsball", *words], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["robust_accuracy"] == 0.5
    assert len(list((tmp_path / "epsball-out/examples").iterdir())) == 3
