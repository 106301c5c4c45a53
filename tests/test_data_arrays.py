"""Tensors, arrays, datasets and array files; labels; picking rows."""

import gzip
import random
import struct
import zipfile

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset

from epsball.core.errors import InputError
from epsball.core.model import Card, Preprocessing
from epsball.data import arrays, open_data

X = np.arange(240, dtype=np.uint8).reshape(40, 2, 3)
Y = np.arange(40) % 3
TENSORS = torch.from_numpy(X), torch.from_numpy(Y)
CARD = Card("model", classes=("cat", "dog", "sea lion, seal"))


def read(x, y=None, card=CARD, **options):
    batches = list(open_data(x, y, card=card, **options).batches())
    assert all(batch.y is None or batch.y.dtype == torch.int64 for batch in batches)
    labels = None if batches[0].y is None else torch.cat([batch.y for batch in batches]).tolist()
    rows = np.concatenate([batch.rows for batch in batches]).tolist()
    return torch.cat([batch.x for batch in batches]).numpy(), labels, rows


def write_idx(path, values):
    content = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
    content += values.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


class Stream(IterableDataset):
    def __iter__(self):
        return zip(*TENSORS, strict=True)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    np.savez_compressed(folder / "plain.npz", x=X, y=Y)
    np.savez(folder / "keras.npz", x_train=X[:2], y_train=Y[:2], x_test=np.asfortranarray(X), y_test=Y)
    np.save(folder / "x.npy", X), np.save(folder / "y.npy", Y)
    write_idx(folder / "t10k-images-idx3-ubyte.gz", X), write_idx(folder / "t10k-labels-idx1-ubyte", Y)
    return {
        "tensors": TENSORS,
        "loader's batch": list(TENSORS),
        "arrays": (X, Y),
        "reversed": (X[::-1].copy()[::-1], Y),
        "big-endian": (X.astype(">f4"), Y),
        "lists": (X.tolist(), Y.tolist()),
        "list of tensors": (list(TENSORS[0]), list(TENSORS[1])),
        "mapping": {"x": X, "y": Y},
        "pairs": list(zip(X, Y, strict=True)),
        "dict items": [{"pixel_values": x, "label": int(y)} for x, y in zip(X, Y, strict=True)],
        "dataset": TensorDataset(*TENSORS),
        "shuffled loader": DataLoader(TensorDataset(*TENSORS), 7, shuffle=True, drop_last=True),
        "stream": Stream(),
        "streaming loader": DataLoader(Stream(), 7),
        "npz": folder / "plain.npz",
        "keras npz": str(folder / "keras.npz"),
        "npy": (folder / "x.npy", folder / "y.npy"),
        "idx": folder / "t10k-images-idx3-ubyte.gz",
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rows", "expected"),
    [(None, range(40)), (":3", [0, 1, 2]), (slice(5, 30, 9), [5, 14, 23]), ([33, 2, 17, 2], [33, 2, 17])],
)
def test_every_kind_gives_the_same_rows(kinds, monkeypatch, rows, expected):
    monkeypatch.setattr(arrays, "BATCH_BYTES", 50)
    expected = list(expected)
    for kind, data in kinds.items():
        x, y, numbers = read(data, rows=rows)
        assert (x.tolist(), y, numbers) == (X[expected].tolist(), Y[expected].tolist(), expected), kind


def test_limit_is_a_seeded_sample_in_data_order(kinds):
    for kind, data in kinds.items():
        x, y, rows = read(data, rows="10:", limit=6)
        assert len(rows) == 6, kind
        assert rows == sorted(set(rows)) != list(range(10, 16))
        assert min(rows) >= 10
        assert (x.tolist(), y) == (X[rows].tolist(), Y[rows].tolist())
        assert rows == read(data, rows="10:", limit=6)[2] != read(data, rows="10:", limit=6, seed=1)[2]
        assert len(read(data, limit=99)[2]) == 40


def test_only_keeps_one_class_between_rows_and_limit(kinds):
    for kind, data in kinds.items():
        if "stream" not in kind:
            assert read(data, rows="10:20", only="dog")[1:] == ([1] * 4, [10, 13, 16, 19]), kind
            assert read(data, only="dog", limit=3)[1] == [1] * 3, kind
    with pytest.raises(InputError, match="stream"):
        read(kinds["stream"], only="dog")


@pytest.mark.parametrize("form", ["%d", "%.1f", "%.18e", "%.0E"])
def test_labels_and_rows_as_savetxt_writes_them(tmp_path, form):
    np.savetxt(tmp_path / "y.txt", Y, form), np.savetxt(tmp_path / "rows.txt", [2, 4], form)
    assert read(X, tmp_path / "y.txt", rows=tmp_path / "rows.txt")[1:] == ([2, 1], [2, 4])


def test_a_sparse_matrix_is_not_mistaken_for_its_values(tmp_path):
    matrix = sparse.csr_matrix(np.eye(4))
    sparse.save_npz(tmp_path / "x.npz", matrix)
    for data in (matrix, tmp_path / "x.npz", torch.eye(4).to_sparse()):
        with pytest.raises(InputError, match="toarray"):
            read(data)


def test_results_follow_the_container(kinds):
    as_numpy = {kind: open_data(data, card=CARD).as_numpy for kind, data in kinds.items()}
    assert not any(as_numpy[kind] for kind in ("tensors", "dataset", "shuffled loader", "stream"))
    assert all(as_numpy[kind] for kind in ("arrays", "lists", "npz", "npy", "idx"))


def test_tensors_are_not_copied():
    x = torch.rand(4, 3, dtype=torch.float16, requires_grad=True)
    (batch,) = open_data(x, card=CARD).batches()
    assert (batch.x.data_ptr(), batch.x.dtype, batch.x.requires_grad) == (x.data_ptr(), x.dtype, False)
    assert batch.y is None


def test_files_are_read_a_piece_at_a_time(kinds, monkeypatch):
    monkeypatch.setattr(arrays, "BATCH_BYTES", 60)
    for kind in ("npz", "npy", "idx"):
        assert [len(batch.x) for batch in open_data(kinds[kind], card=CARD).batches()] == [10] * 4


def test_random_loaders_repeat_and_leave_the_global_generators_alone():
    class Noisy(TensorDataset):
        def __getitem__(self, row):
            return torch.rand(2) + random.random() + np.random.rand(), row  # noqa: NPY002

    def states():
        return torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[2]  # noqa: NPY002

    loader = DataLoader(Noisy(TENSORS[0]), 2, sampler=SubsetRandomSampler([3, 5, 8, 13, 21]))
    before = states()
    x, y, _ = read(loader)
    assert states() == before
    assert sorted(y) == [3, 5, 8, 13, 21]
    assert len(np.unique(x)) == 10
    assert np.array_equal(x, read(loader)[0])


def test_a_datasets_named_classes_are_matched_to_the_models():
    dataset = TensorDataset(torch.zeros(3, 2), torch.tensor([0, 1, 0]))
    dataset.classes = ["dog", "seal"]
    assert read(dataset)[1] == read(DataLoader(dataset, 2))[1] == [1, 2, 1]


@pytest.mark.parametrize(
    "labels",
    [
        np.eye(3)[[2, 0, 1]],
        torch.eye(3, dtype=torch.bool)[[2, 0, 1]],
        [[2], [0], [1]],
        torch.tensor([2.0, 0.0, 1.0]),
        np.array([2, 0, 1], ">u2"),
        ["Sea_Lion", "cat", "dog"],
        np.array(["seal", "cat", "dog"], object),
        ["2", "0", "1"],
    ],
)
def test_labels_become_class_numbers(labels):
    assert read(X[:3], labels)[1] == [2, 0, 1]


def test_names_that_are_numbers_are_names():
    assert read(X[:2], ["3", "1"], Card("model", classes=("1", "2", "3")))[1] == [2, 0]


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X, Y[:5], {}, "40 inputs but 5 labels"),
        (Stream(), np.zeros(41), {}, "40 inputs but 41 labels"),
        (X[:2], [0.5, 1], {}, "whole class numbers, not 0.5"),
        (X[:2], [np.nan, 1], {}, "not nan"),
        (X[:2], [None, 1], {}, "none missing"),
        (X[:2], [[0.2, 0.8], [1, 0]], {}, "argmax"),
        (X[:2], ["cat", "emu"], {}, "'emu': its classes are cat"),
        (X[:0], None, {}, "no rows"),
        (iter([]), None, {}, "no rows"),
        ([[1, 2], [3]], None, {}, "one shape"),
        (np.array([["a"]]), None, {}, "real numbers"),
        (None, None, {}, "NoneType"),
        ("absent.npz", None, {}, "no file or folder"),
        ([{"picture": X[0]}], None, {}, "keys picture"),
        ((1 / 0 for _ in "x"), None, {}, "ZeroDivisionError"),
        (X, Y, {"limit": 0}, "1 or more"),
        (X, Y, {"rows": "50:"}, "none of the 40"),
        (X, Y, {"rows": [3, 40]}, "asks for 40.*0 to 39"),
        (X, Y, {"rows": "::0"}, "step"),
        (X, Y, {"rows": "30"}, "':30'"),
        (X, Y, {"rows": "absent.txt"}, "no such file"),
        (Stream(), None, {"rows": [50]}, "ends before"),
        (Stream(), None, {"rows": "-5:"}, "length is unknown"),
    ],
)
def test_bad_data_is_explained(x, y, options, message):
    with pytest.raises(InputError, match=message):
        read(x, y, **options)


@pytest.mark.parametrize(
    "text", ["7\n2\n", '\ufeff# hard ones\r\n\r\n 7 \r\n"2"', "7, 2", "7.000000000000000000e+00\n2.0"]
)
def test_rows_from_a_file(tmp_path, text):
    (tmp_path / "rows.txt").write_text(text, encoding="utf-8")
    assert read(X, Y, rows=tmp_path / "rows.txt")[2] == [7, 2]


def test_rows_from_a_mask_or_from_the_end():
    assert read(X, Y, rows=TENSORS[1] == 1)[2] == list(range(1, 40, 3))
    assert read(X, Y, rows="-2:")[2] == read(X, Y, rows=[-2, -1])[2] == [38, 39]


def test_arrays_are_not_resized_and_a_finding_says_so():
    card = Card("model", preprocessing=Preprocessing(crop=(8, 8)))
    assert [each.code for each in open_data(X, card=card).findings] == ["not-resized"]
    assert not open_data(np.zeros((1, 8, 8, 3)), card=card).findings


def test_bad_files_are_explained(tmp_path):
    np.savez(tmp_path / "keys.npz", a=X, b=Y)
    np.savez(tmp_path / "pickle.npz", x=X, y=Y.astype(object))
    np.save(tmp_path / "pickle.npy", Y.astype(object))
    (tmp_path / "text.npz").write_text("hello")
    (tmp_path / "table.xls").write_text("hello")
    write_idx(tmp_path / "short", X), write_idx(tmp_path / "labels", Y)
    (tmp_path / "short").write_bytes((tmp_path / "short").read_bytes()[:-5])
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**12, 4)}
        np.lib.format.write_array_header_1_0(file, header)
    expected = {
        "keys.npz": "holds a, b",
        "pickle.npz": "unpickling",
        "pickle.npy": "unpickling",
        "text.npz": "not a zip file",
        "table.xls": "an .npz",
        "short": "ends before",
        "labels": "holds labels",
        "huge.npz": "claims 3,725.3 GiB",
    }
    for name, message in expected.items():
        with pytest.raises(InputError, match=message):
            read(tmp_path / name)
