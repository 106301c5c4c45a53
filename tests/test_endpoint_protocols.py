"""Each protocol's requests and replies, and the shapes and types that servers want."""

# ruff: noqa: F811 (`server` is an imported fixture)

import asyncio
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
from endpoint_cases import BROKEN, X, Y, connect, server, square  # noqa: F401
from stand_in import PATHS, brightness

from epsball.core.errors import InputError, ModelError

COLOUR = np.random.default_rng(0).integers(256, size=(3, 3, 6, 5), dtype=np.uint8)


@pytest.mark.parametrize("protocol", PATHS)
def test_a_served_model_gives_what_the_function_itself_does(server, protocol):
    served = square(connect(server.url(protocol)))
    local = square(lambda x: brightness(np.asarray(x, float)))
    assert served.fooled.tolist() == BROKEN
    assert np.array_equal(served.x, local.x)
    assert served.queries.sum() == served.cost.forward == server.rows
    assert served.card.name == server.url(protocol)
    assert len(server.sockets) == 1
    assert np.array_equal(server.seen[0]["x"], X[:8])  # to the last bit


@pytest.mark.parametrize(
    ("given", "posted"),
    [
        ("/v2/models/m/", "/v2/models/m/infer"),
        ("/seldon/v2/models/m/versions/3/infer", "/seldon/v2/models/m/versions/3/infer"),
        ("/v1/models/m:predict", "/v1/models/m:predict"),
        ("/v1/models/m/labels/stable", "/v1/models/m/labels/stable:predict"),
        ("/serving/m/invocations?api=2", "/serving/m/invocations?api=2"),
    ],
)
def test_the_urls_path_chooses_the_protocol(server, given, posted):
    scores = connect(f"http://127.0.0.1:{server.server_port}{given}")(torch.from_numpy(X))
    assert scores.argmax(1).tolist() == Y.tolist()
    assert [each["path"] for each in server.seen] == [posted]


def test_large_batches_go_in_requests_that_overlap_and_come_back_in_order(server):
    together = threading.Barrier(4, timeout=20)
    server.fault = lambda number, _: 2 <= number <= 5 and together.wait() < 0
    x = torch.rand(1500, 4, generator=torch.Generator().manual_seed(0))
    scores = connect(server.url())(x)
    assert np.allclose(scores, brightness(x.double().numpy()))
    assert sorted(len(each["x"]) for each in server.seen) == [220, 256, 256, 256, 256, 256]
    assert len(server.sockets) == 4


def test_it_works_inside_a_running_event_loop_and_leaves_no_thread(server):
    async def notebook_cell():
        return connect(server.url())(torch.from_numpy(X))

    assert asyncio.run(notebook_cell()).shape == (10, 2)
    assert "epsball-endpoint" not in [thread.name for thread in threading.enumerate()]


def test_scale_mean_and_std_are_applied_once(server):
    square(connect(server.url(), scale=4, mean=1, std=2), queries=5)
    assert np.allclose(server.seen[0]["x"], (X[:8] * 4 - 1) / 2)


@pytest.mark.parametrize(
    ("shape", "arranged"),
    [
        ([-1, 3, 6, 5], lambda x: x),
        ([-1, 6, 5, 3], lambda x: x.transpose(0, 2, 3, 1)),
        ([-1, -1, -1, 3], lambda x: x.transpose(0, 2, 3, 1)),
        ([-1, 90], lambda x: x.reshape(3, 90)),
    ],
)
def test_metadata_gives_the_layout_and_type_at_no_cost(server, shape, arranged):
    server.declare(shape, "UINT8")
    server.predict = lambda x: brightness(x / 255)
    result = square(connect(server.url(), scale=255), COLOUR, None, queries=10)
    (tensor,) = server.seen[0]["message"]["inputs"]
    assert (tensor["name"], tensor["datatype"], type(tensor["data"][0])) == ("pixels", "UINT8", int)
    assert np.array_equal(server.seen[0]["x"], arranged(COLOUR))
    assert result.queries.sum() == server.rows


@pytest.mark.parametrize(
    ("shape", "datatype", "message"),
    [
        ([-1, 3, 6, 5], "UINT8", "takes uint8 .* --scale 255"),
        ([-1, 3, 8, 8], "FP32", r"takes the shape \[-1, 3, 8, 8\].*\(3, 6, 5\).*--resize"),
        ([-1, 3, 5, 6], "FP32", "takes the shape"),
        ([-1, 1], "BYTES", "'pixels' is not made of numbers"),
    ],
)
def test_data_that_does_not_fit_the_metadata_is_never_sent(server, shape, datatype, message):
    server.declare(shape, datatype)
    with pytest.raises(InputError, match=message):
        square(connect(server.url()), COLOUR, None)
    assert server.rows == 0


def test_without_metadata_a_refusal_leads_to_flat_rows(server):
    server.predict = lambda x: brightness(x.reshape(len(x), 90) if x.ndim == 2 else x.reshape(7))
    result = square(connect(server.url("tf")), COLOUR, None, queries=10)
    assert [each["x"].shape for each in server.seen[:2]] == [(3, 3, 6, 5), (3, 90)]
    assert result.queries.sum() == server.rows


def test_a_shape_that_is_refused_is_tried_once(server):
    server.predict = lambda x: x.reshape(7)
    with pytest.raises(ModelError, match=r"400 to a batch of shape \(8, 1, 4, 4\): cannot reshape"):
        square(connect(server.url()))
    assert [each["x"].shape[1:] for each in server.seen] == [(1, 4, 4), (16,), (4, 4, 1), (4, 4)]


@pytest.mark.parametrize("inputs", [slice(None), slice(9, None)])
def test_a_fixed_batch_is_filled_and_the_filling_is_counted(server, inputs):
    server.declare([4, 1, 4, 4])
    result = square(connect(server.url()), X[inputs], Y[inputs], queries=80)
    assert {len(each["x"]) for each in server.seen} == {4}
    assert result.fooled.tolist() == BROKEN[inputs]
    assert result.queries.sum() == server.rows
    assert result.queries.max() <= 80
    with pytest.raises(InputError, match=r"exactly 4 rows .* 32 or more"):
        square(connect(server.url()), queries=20)


def test_a_model_with_no_batch_axis_gets_a_row_at_a_time(server):
    server.declare([3, 6, 5])
    server.predict = lambda x: brightness(x[None])[0]
    x = torch.from_numpy(COLOUR) / 255
    assert np.allclose(connect(server.url())(x), brightness(x.numpy()))
    assert [each["x"].shape for each in server.seen] == [(3, 6, 5)] * 3


def test_triton_gets_binary_tensors_no_larger_than_its_batch(server):
    server.declare([-1, 16], "FP16")
    server.pages["/v2"] = {"name": "triton", "extensions": ["binary_tensor_data", "model_configuration"]}
    server.pages["/v2/models/m/config"] = {"max_batch_size": 6}
    assert connect(server.url())(torch.from_numpy(X)).argmax(1).tolist() == Y.tolist()
    assert [each["message"]["inputs"][0]["parameters"] for each in server.seen] == [
        {"binary_data_size": 6 * 16 * 2},
        {"binary_data_size": 4 * 16 * 2},
    ]
    assert np.array_equal(server.seen[0]["x"], X[:6].reshape(6, 16).astype(np.float16))


def test_tensorflow_servings_metadata(server):
    dims = [{"size": size, "name": ""} for size in ("-1", "6", "5", "3")]
    inputs = {"image": {"dtype": "DT_UINT8", "tensor_shape": {"dim": dims, "unknown_rank": False}}}
    signatures = {"signature_def": {"serving_default": {"inputs": inputs}}}
    server.pages["/v1/models/m/metadata"] = {"metadata": {"signature_def": signatures}}
    square(connect(server.url("tf"), scale=255), COLOUR, None, queries=5)
    assert server.seen[0]["message"] == {"instances": COLOUR.transpose(0, 2, 3, 1).tolist()}


def test_several_inputs_share_out_a_row(server):
    columns = [("age", "INT64", [-1]), ("size", "FP64", [-1, 2])]
    server.pages[PATHS["v2"]] = {"inputs": [{"name": n, "datatype": t, "shape": s} for n, t, s in columns]}
    connect(server.url())(torch.tensor([[30, 0.5, 0.25], [41, 1, 2]]))
    assert server.seen[0]["message"]["inputs"] == [
        {"name": "age", "shape": [2], "datatype": "INT64", "data": [30, 41]},
        {"name": "size", "shape": [2, 2], "datatype": "FP64", "data": [0.5, 0.25, 1, 2]},
    ]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (
            """'age': long (required), "it's, so": double (required), 7: boolean (optional)""",
            {"dataframe_split": {"columns": ["age", "it's, so", 7], "data": [[30, 0.5, True]]}},
        ),
        ("Tensor('float32', (-1, 1, 3))", {"inputs": [[[30, 0.5, 1]]]}),
    ],
)
def test_mlflows_signature_is_read_from_its_refusal(server, schema, message):
    complaint = f"Failed to enforce schema of data '[[30. 0.5 1.]]' with schema '[{schema}]'. Error: missing"
    server.fault = lambda number, handler: number == 1 and handler.reply(400, {"message": complaint})
    model = connect(server.url("mlflow"))
    assert model(torch.tensor([[30, 0.5, 1]])).shape == (1, 2)
    assert (server.seen[1]["message"], model.retried) == (message, 1)


def test_scores_are_preferred_and_output_overrides_that(server):
    server.declare([-1, 16], outputs=["label", "probabilities"])
    server.predict = lambda x: {"label": brightness(x).argmax(1), "probabilities": brightness(x)}
    x = torch.from_numpy(X)
    assert connect(server.url())(x).shape == (10, 2)
    assert connect(server.url(), output="label")(x).tolist() == Y[:, None].tolist()
    assert [each["message"]["outputs"] for each in server.seen] == [
        [{"name": "probabilities"}],
        [{"name": "label"}],
    ]
    with pytest.raises(
        InputError, match=r"no output 'logits'. Choose from label, probabilities with --output"
    ):
        connect(server.url(), output="logits")(x)
    server.declare([-1, 16], outputs=["a", "b"])
    with pytest.raises(InputError, match=r"several outputs. Choose from a, b"):
        connect(server.url())(x)


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        (["dog", "cat"], {"classes": "cat,dog"}, [[1], [0]]),
        (["7", "3"], {"classes": "3,7"}, [[1], [0]]),
        ([1, -1], {"classes": ["-1", "1"]}, [[1], [0]]),
        (["2", "0"], {}, [[2], [0]]),
        ([1.0, 0.0], {}, [[1], [0]]),
        ([True, False], {}, [[1], [0]]),
        ([0.75, 0.0], {}, [[0.75], [0]]),
        ([[0, 1], [1, 0]], {}, [[0.0, 1.0], [1.0, 0.0]]),
        ([{"cat": 0.25, "dog": 0.75}, {"dog": 0.0, "cat": 1.0}], {}, [[0.25, 0.75], [1, 0]]),
        (
            [{"classes": 1, "scores": [0.25, 0.75]}, {"classes": 0, "scores": [1, 0]}],
            {},
            [[0.25, 0.75], [1, 0]],
        ),
        ([{"a": 1, "b": 0.5}, {"a": 0, "b": 0.5}], {"output": "a"}, [[1], [0]]),
        ({"label": [1, 0], "logits": [[1, 2], [4, 3]]}, {}, [[1.0, 2.0], [4.0, 3.0]]),
    ],
)
def test_forms_of_answer(server, rows, options, expected):
    server.predict = lambda x: rows
    answers = connect(server.url("mlflow"), **options)(torch.zeros(2, 3))
    assert answers.tolist() == expected
    assert answers.is_floating_point() == isinstance(expected[0][0], float)


def test_an_unknown_label_asks_for_the_classes(server):
    server.predict = lambda x: ["dog"] * len(x)
    with pytest.raises(InputError, match=r"answered 'dog', which is not a known class.*--classes"):
        connect(server.url("tf"))(torch.zeros(2, 3))


def test_without_httpx_the_message_says_how_to_install_it():
    code = "import sys; sys.modules['httpx'] = None; import epsball.models.endpoint"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install httpx" in done.stderr
