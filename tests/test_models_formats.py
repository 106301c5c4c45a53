"""ONNX, .pt2, JAX and Keras models, and files that need trust."""

import io
import json
import pickle
import zipfile

import joblib
import numpy as np
import onnx
import pytest
import torch
from formats import to_jax, to_keras, to_onnx, to_pt2
from onnx import helper, numpy_helper
from sklearn.linear_model import LogisticRegression
from torch import nn
from toys import IMAGE, Apply, conv_case, linear_case, optimum

import epsball
from epsball import InputError, load_model
from epsball.cluster.parcel import Parcel
from epsball.core.model import Twin
from epsball.models.function import FunctionModel

EPS = 0.01


def codes(result):
    return {finding.code for finding in result.findings}


@pytest.fixture(scope="module")
def case():
    """A network, inputs of which some resist, and torch's own result."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv2d(3, 6, 3, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(120, 4)).eval()
        x = torch.rand(24, *IMAGE)
    model[3].bias.data -= model(x).mean(0).detach()
    y = model(x).argmax(1)
    result = epsball.audit(model, x, y, eps=EPS)
    assert 0.2 < result.robust_accuracy < 0.8
    return model, x, y, result


def saved_keras(model, x, folder):
    to_keras(model, IMAGE).save(folder / "net.keras")
    return folder / "net.keras"


FORMATS = {
    "onnx": lambda model, x, folder: to_onnx(model, x[:2], folder / "net.onnx"),
    "onnx, batch of 1": lambda model, x, folder: to_onnx(model, x[:1], folder / "net.onnx", True, 20),
    "onnx, batch of 5": lambda model, x, folder: to_onnx(model, x[:5], folder / "net.onnx", True),
    "pt2": lambda model, x, folder: to_pt2(model, x[:3], folder / "net.pt2"),
    "pt2, batch of 1": lambda model, x, folder: to_pt2(model, x[:1], folder / "net.pt2", True),
    "jax": lambda model, x, folder: to_jax(model),
    "keras": lambda model, x, folder: to_keras(model, IMAGE),
    "keras file": saved_keras,
}


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_gives_torchs_result(case, kind, tmp_path):
    model, x, y, expected = case
    other = FORMATS[kind](model, x, tmp_path)
    result = epsball.audit(other, x, y, eps=EPS)
    assert result.setup.access == "gradients"
    assert "misleading-gradients" not in codes(result)
    assert torch.equal(result.fooled, expected.fooled)
    assert torch.equal(model(result.x).argmax(1) != y, result.fooled)
    assert epsball.verify(result, other, x, y).ok


@pytest.mark.parametrize("kind", ["onnx", "pt2", "jax", "keras"])
def test_each_format_can_go_to_a_worker(case, kind, tmp_path):
    model, x, y, _ = case
    sent = Parcel(load_model(FORMATS[kind](model, x, tmp_path), std=1), "The model").open()
    there, here = (epsball.attack(each, x, y, method="bim", eps=EPS).fooled for each in (sent, model))
    assert torch.equal(there, here)


@pytest.mark.parametrize("export", [to_onnx, to_pt2])
def test_batch_norm_and_pooling_give_torchs_fgsm(export, tmp_path):
    model, x, y = conv_case()
    path = export(model, x[:1], tmp_path / f"net.{export.__name__[3:]}", fixed=True)
    ours, theirs = (epsball.attack(each, x, y, method="fgsm", eps=0.01).x for each in (path, model))
    assert (ours == theirs).float().mean() > 0.999


class Sequences(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.steps, self.head = kind(3, 5, 2, batch_first=True, bidirectional=True), nn.Linear(10, 4)

    def forward(self, x):
        return self.head(self.steps(x)[0].mean(1))


@pytest.mark.filterwarnings("ignore:The tensor attribute")
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize("export", [to_onnx, to_pt2])
def test_a_recurrent_network_exported_for_one_row_gives_torchs_fgsm(export, kind, tmp_path):
    torch.manual_seed(0)
    model, x = Sequences(kind).eval(), torch.rand(9, 6, 3)
    path = export(model, x[:1], tmp_path / f"net.{export.__name__[3:]}", fixed=True)
    ours, theirs = (epsball.attack(each, x, method="fgsm", eps=0.01).x for each in (path, model))
    assert torch.equal(ours, theirs)


def test_channels_last_bytes_and_a_saturated_softmax_reach_the_optimum(tmp_path):
    model, x, y = linear_case()
    front = Apply(lambda rows: rows.permute(0, 3, 1, 2) / 255)
    whole = nn.Sequential(front, model, Apply(lambda logits: (300 * logits).softmax(1)))
    path = to_onnx(whole, x[:1].permute(0, 2, 3, 1), tmp_path / "net.onnx", fixed=True)
    result = epsball.audit(load_model(path, scale=255), x, y, norm="l2")
    assert torch.allclose(result.distance.float(), optimum(model, x, y, "l2"), rtol=0.02)
    assert epsball.verify(result, path, x, y).ok


def graph(path, nodes, shape, kind=onnx.TensorProto.FLOAT, **weights):
    source = helper.make_tensor_value_info("x", kind, shape)
    scores = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    constants = [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
    made = helper.make_graph(nodes, "net", [source], [scores], constants)
    onnx.save(helper.make_model(made, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def linear_graph(path, model, last, shape=("n", *IMAGE)):
    nodes = [
        helper.make_node("Flatten", ["x"], ["f"]),
        helper.make_node("Gemm", list("fwb"), ["h"], transB=1),
    ]
    weight, bias = (each.detach().numpy() for each in model[1].parameters())
    return graph(path, [*nodes, last], shape, w=weight, b=bias)


@pytest.mark.parametrize("rule", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_and_global_pooling_convert(rule, tmp_path):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["c"], auto_pad=rule, strides=[2, 1]),
        helper.make_node("MaxPool", ["c"], ["p"], auto_pad=rule, kernel_shape=[2, 3], strides=[2, 2]),
        helper.make_node("LpNormalization", ["p"], ["n"], axis=1),
        helper.make_node("GlobalMaxPool", ["n"], ["g"]),
        helper.make_node("Flatten", ["g"], ["y"]),
    ]
    weight, x = np.random.default_rng(0).normal(size=(4, 3, 3, 2)).astype("f"), torch.rand(5, 3, 10, 7)
    model = load_model(graph(tmp_path / "net.onnx", nodes, ("batch", 3, 10, 7), w=weight))
    assert torch.allclose(next(model.twins()).call(x), model(x), atol=1e-5)


def test_a_graph_that_will_not_convert_is_audited_from_its_scores(tmp_path):
    model, x, y = linear_case(inputs=4)
    path = linear_graph(tmp_path / "net.onnx", model, helper.make_node("Asinh", ["h"], ["y"]))
    result = epsball.audit(path, x, y, eps=0.1)
    assert (result.setup.access, result.robust_accuracy) == ("scores", 0)
    assert "Asinh" in result.save(tmp_path / "out").read_text()
    with pytest.raises(InputError, match=r"Asinh.*access scores"):
        epsball.audit(path, x, y, eps=0.1, access="gradients")


def test_a_graph_that_takes_bytes_gets_them_and_has_gradients(tmp_path):
    model, x, _ = linear_case()
    x = (x * 255).byte()
    nodes = [
        helper.make_node("Cast", ["x"], ["c"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Flatten", ["c"], ["f"]),
        helper.make_node("Gemm", list("fwb"), ["y"], transB=1),
    ]
    weight, bias = (each.detach().numpy() for each in model[1].parameters())
    path = graph(tmp_path / "n.onnx", nodes, ("n", *IMAGE), onnx.TensorProto.UINT8, w=weight / 255, b=bias)
    y = model(x / 255).argmax(1)
    result = epsball.audit(path, x, y, eps=1 / 255)
    assert result.setup.access == "gradients"
    assert torch.equal(result.fooled, optimum(model, x / 255, y, "linf") < 1 / 255)


class Twinned(FunctionModel):
    def __init__(self, model, *twins):
        super().__init__(lambda x: model(x).detach(), epsball.load_model(model).card)
        self.given = twins

    def twins(self):
        yield from self.given


def test_a_twin_that_disagrees_is_passed_over():
    model, x, y = linear_case()
    wrong = Twin(lambda rows: model(rows).flip(1))
    assert epsball.audit(Twinned(model, wrong), x, y, eps=0.1).setup.access == "scores"
    # Its softmax must be left out of every piece, and not of the first alone.
    squashed = nn.Sequential(model, Apply(lambda logits: (300 * logits).softmax(1)))
    result = epsball.audit(Twinned(squashed, wrong, Twin(squashed, 5)), x, y, norm="l2")
    assert torch.allclose(result.distance.float(), optimum(model, x, y, "l2"), rtol=0.02)


def test_a_binarised_network_falls_to_its_gradients(tmp_path):
    model, x, _ = linear_case(classes=200, inputs=16)
    head = linear_case((200,), classes=3)[0][1]
    head.bias.data.zero_()
    network = nn.Sequential(model, Apply(lambda h: (h.sign() + 0.1).sign()), head, nn.Softmax(1))
    path = to_onnx(network, x[:2], tmp_path / "net.onnx")
    result = epsball.audit(path, x, eps=0.015, effort="quick")
    assert (result.setup.access, result.robust_accuracy) == ("gradients", 0)
    assert "misleading-gradients" not in codes(result)
    assert result.queries.float().mean() < 20


def test_jax_differentiates_what_its_trace_cannot_show():
    import jax.numpy as jnp

    model, x, y = linear_case(inputs=6)
    weight, bias = (jnp.asarray(each.detach().numpy()) for each in model[1].parameters())

    def unusual(rows):
        return jnp.arcsinh(rows.at[:, 0].add(0).reshape(len(rows), -1) @ weight.T + bias)

    def branching(rows):
        return unusual(rows) if rows.max() < 2 else None

    for function in (unusual, branching):
        ours, theirs = (epsball.attack(each, x, y, method="fgsm", eps=0.1) for each in (function, model))
        assert ours.setup.access == "gradients"
        assert torch.equal(ours.fooled, theirs.fooled)
        assert ours.fooled.all()


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.onnx", "ONNX Runtime cannot load"), ("a.pt2", "Cannot load"), ("a.keras", "Keras cannot load")],
)
def test_a_damaged_or_missing_file_is_explained(tmp_path, name, message):
    with pytest.raises(InputError, match="There is no file"):
        load_model(tmp_path / name)
    (tmp_path / name).write_bytes(b"version https://git-lfs")
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / name)


def test_an_archive_that_claims_too_much_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.getinfo("config.json").file_size = 2**31
    with pytest.raises(InputError, match=r"unpack to 2\.0 GiB"):
        load_model(tmp_path / "a.keras")


def test_data_of_another_shape_is_told_the_graphs(tmp_path):
    model, x, y = linear_case()
    with pytest.raises(InputError, match="3 x 8 x 10"):
        epsball.audit(to_onnx(model, x, tmp_path / "net.onnx"), x[:, :, :6], y, eps=0.1)


class Touch:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["a.pkl", "a.joblib", "a.pt", "a.h5"])
def test_nothing_is_unpickled_without_trust(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(Touch(tmp_path / "ran")))
    with pytest.raises(InputError, match="--trust"):
        load_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("part", ["pickle", "size"])
def test_a_pt2_file_runs_no_code_without_trust(tmp_path, part):
    model, x, _ = linear_case()
    payload = io.BytesIO()
    torch.save(Touch(tmp_path / "ran"), payload)
    call = json.dumps(f"open({str(tmp_path / 'ran')!r}, 'w') and ")[:-1].encode()
    with (
        zipfile.ZipFile(to_pt2(model, x, tmp_path / "a.pt2")) as plain,
        zipfile.ZipFile(tmp_path / "b.pt2", "w") as altered,
    ):
        for name in plain.namelist():
            content = plain.read(name)
            if part == "size" and name.endswith(".json"):
                content = content.replace(b'"Symbol(', call + b"Symbol(")
            altered.writestr(name, payload.getvalue() if part == "pickle" and "sample" in name else content)
    with pytest.raises(InputError, match="--trust"):
        load_model(tmp_path / "b.pt2")
    assert not (tmp_path / "ran").exists()


def test_a_keras_lambda_needs_trust(tmp_path):
    import keras

    keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: x * 2)]).save(tmp_path / "a.keras")
    with pytest.raises(InputError, match="--trust"):
        load_model(tmp_path / "a.keras")
    assert load_model(tmp_path / "a.keras", trust=True)(torch.ones(1, 3)).tolist() == [[2, 2, 2]]


def test_trusted_pickles_load(tmp_path):
    model, x, y = linear_case()
    torch.save(model, tmp_path / "whole.pt")
    assert torch.equal(load_model(tmp_path / "whole.pt", trust=True)(x), model(x))
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    with pytest.raises(InputError, match="need an architecture"):
        load_model(tmp_path / "weights.pt", trust=True)

    rows, labels = x.flatten(1).numpy(), (y > 1).numpy().astype(int)
    joblib.dump(LogisticRegression().fit(rows, labels), tmp_path / "a.joblib")
    loaded = load_model(tmp_path / "a.joblib", trust=True, threshold=0.45)
    result = epsball.audit(loaded, rows, norm="l2", bounds=(0, 1))
    result.save(tmp_path / "out")
    assert epsball.verify(tmp_path / "out", tmp_path / "a.joblib", rows, trust=True).ok
    with pytest.raises(InputError, match="--trust"):
        epsball.verify(tmp_path / "out", tmp_path / "a.joblib", rows)
