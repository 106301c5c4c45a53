"""Saving and loading."""

import csv
import json
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from report_cases import SMALLEST, built

from epsball.core.errors import InputError
from epsball.core.model import Preprocessing
from epsball.core.result import Finding, MoveRecord
from epsball.report.parts.folder import check_usable
from epsball.report.search.files import reading, writing
from epsball.report.search.files.consistency import disagreements
from epsball.report.search.files.reading import load
from epsball.report.search.gates import Gate


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sheet(folder):
    with (folder / "samples.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_everything_comes_back(tmp_path):
    result = built(access="labels", query_limit=100, **SMALLEST)
    result.card = replace(
        result.card, class_ids=("n1", "n2", "n3"), preprocessing=Preprocessing(9, (8, 8), mean=(0.5,))
    )
    result.files = [f"猫/{n}\udce9.png" for n in range(10)]  # not valid UTF-8, as file names may be
    result.findings, result.moves = [Finding("a", "b", True)], [MoveRecord("rays", 1, 2, 3)]
    result.trace, result.gates = np.array([[2, 10, 0.5]]), [Gate("median_distance", 0.1)]
    result.complete, result.planned, result.tensor = False, 20, (torch.device("cpu"), torch.uint8)
    assert result.save(str(tmp_path / "new" / "out")) == tmp_path / "new/out/report.html"
    back = load(tmp_path / "new/out")
    np.testing.assert_equal(
        vars(back) | {"samples": vars(back.samples)}, vars(result) | {"samples": vars(result.samples)}
    )
    assert torch.equal(back.x, result.x)
    assert (
        json.loads((tmp_path / "new/out/results.json").read_text(), parse_constant=pytest.fail)
        == back.summary()
    )
    assert disagreements(tmp_path / "new/out", back) == []


@pytest.mark.parametrize(
    ("shape", "layout", "axes"),
    [
        ((3, 6, 9), "as given", (1, 2, 0)),
        ((6, 9, 4), "channels last", (0, 1, 2)),
        ((16, 18), "without a channel axis", (0, 1)),
    ],
)
def test_a_png_holds_each_example_that_fools_the_model_exactly(tmp_path, shape, layout, axes):
    result = built(shape=shape, layout=layout)
    result.save(tmp_path)
    rows = sheet(tmp_path)
    assert [bool(row["example"]) for row in rows] == result.fooled.tolist()
    assert (rows[3]["example"], rows[3]["row"], rows[3]["found_at"]) == (
        "examples/3_cat_as_dog.png",
        "103",
        "20",
    )
    assert float(rows[3]["distance"]) == pytest.approx(2 / 255)
    assert np.array_equal(Image.open(tmp_path / rows[3]["example"]), result.examples[3].transpose(axes))
    assert np.array_equal(np.load(tmp_path / "examples.npz")["x"], result.x)


def test_normalised_images_are_drawn_between_their_own_bounds(tmp_path):
    plain = built()
    low = np.float32([-1, -2, -3]).reshape(3, 1, 1)
    result = built(grid=False, bounds=[low.tolist(), (-low).tolist()])
    result.examples, result.originals = low * (1 - 2 * (plain.examples / 255)), {}
    result.save(tmp_path)
    assert np.array_equal(
        Image.open(tmp_path / "examples/3_cat_as_dog.png"), plain.examples[3].transpose(1, 2, 0)
    )


def test_names_are_neither_formulas_nor_paths(tmp_path):
    result = built(names=("=1+1", "../../up", "@a\n" + "b" * 300))
    result.files = ["-2+3/../x.png"] * 10
    result.save(tmp_path / "out")
    first = sheet(tmp_path / "out")[0]
    assert (first["label_name"], first["file"], first["example"]) == (
        "'=1+1",
        "'-2+3/../x.png",
        "examples/0_x_1-1_as_up.png",
    )
    assert {path.parent for path in tmp_path.rglob("*.png")} == {tmp_path / "out/examples"}


def test_earlier_results_and_other_files_are_kept(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    built().save(tmp_path)
    first = contents(tmp_path)
    built(broken=1).save(tmp_path)
    built(broken=2, image=False).save(tmp_path)
    assert (tmp_path / "notes.txt").read_bytes() == first.pop("notes.txt")
    assert contents(tmp_path / "earlier/1") == first
    assert [load(folder).inputs for folder in (tmp_path / "earlier/2", tmp_path)] == [6, 7]
    assert not (tmp_path / "examples").exists()


def test_an_earlier_result_of_another_kind_moves_whole(tmp_path):
    first = {"results.json": b'{"tool": "epsball", "kind": "extraction"}', "copy.pt2": b"weights"}
    for name, content in first.items():
        (tmp_path / name).write_bytes(content)
    built().save(tmp_path)
    assert contents(tmp_path / "earlier/1") == first
    assert not (tmp_path / "copy.pt2").exists()


def test_a_tilde_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert built().save("~/out") == tmp_path / "home/out/report.html"
    assert load("~/out").inputs == 10
    assert not (tmp_path / "~").exists()


def test_a_stopped_run_is_not_taken_for_a_wrong_folder(tmp_path):
    (tmp_path / "unfinished").mkdir()
    with pytest.raises(InputError, match="--resume"):
        load(tmp_path)


@pytest.mark.parametrize("name", ["results.json", "report.html", "examples/mine.png", "earlier"])
def test_a_users_own_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match="not part of an epsball result"):
        built().save(tmp_path)
    assert contents(tmp_path) == {name: b"{}"}


def test_checking_a_folder_leaves_nothing_behind(tmp_path):
    check_usable(tmp_path / "a" / "b")
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "file").touch()
    for folder in ("file", "file/inside"):
        with pytest.raises(InputError, match="Cannot write to"):
            check_usable(tmp_path / folder)


@pytest.mark.parametrize("moment", ["writing", "moving"])
def test_a_save_that_is_cut_short_leaves_the_earlier_result(tmp_path, monkeypatch, moment):
    built().save(tmp_path)
    before, rename = contents(tmp_path), Path.rename

    def interrupt(*_):
        raise KeyboardInterrupt

    def rename_but_the_new_report(source, to):
        return interrupt() if source.match(".epsball-*/report.html") else rename(source, to)

    monkeypatch.setattr(
        *(
            (writing, "write_report", interrupt)
            if moment == "writing"
            else (Path, "rename", rename_but_the_new_report)
        )
    )
    with pytest.raises(KeyboardInterrupt):
        built(broken=1).save(tmp_path)
    assert contents(tmp_path) == before


def test_large_examples_never_sit_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "LARGE", 2**20)
    result = built(image=False)
    result.save(tmp_path / "warm")  # so that imports are not measured
    result.examples, result.originals = np.memmap(tmp_path / "x", np.float32, "w+", shape=(10, 2_500_000)), {}
    result.examples[:, -1] = np.arange(10)
    tracemalloc.start()
    result.save(tmp_path / "out")
    back = load(tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.examples.nbytes / 2
    assert back.x[:, -1].tolist() == list(range(10))


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: (folder / "results.json").unlink(), "Cannot read a result"),
        (lambda folder: (folder / "results.json").write_text('{"tool": "epsball", "format": 2}'), "format 2"),
        (lambda folder: (folder / "details.npz").write_bytes(b"PK\x03\x04"), "damaged"),
        (lambda folder: np.savez(folder / "examples.npz", x=np.zeros(3)), "different numbers of rows"),
        (
            lambda folder: np.savez(folder / "examples.npz", x=np.array([{}] * 10)),
            "Object arrays cannot be loaded",
        ),
    ],
)
def test_a_damaged_result_is_refused(tmp_path, damage, words):
    built().save(tmp_path)
    damage(tmp_path)
    with pytest.raises(InputError, match=words):
        load(tmp_path)


def test_edited_files_are_noticed(tmp_path):
    built().save(tmp_path)
    summary = json.loads((tmp_path / "results.json").read_text())
    (tmp_path / "results.json").write_text(json.dumps(summary | {"robust_accuracy": 0.7}))
    (tmp_path / "samples.csv").write_text("index\n")
    Image.new("RGB", (8, 8)).save(tmp_path / "examples/3_cat_as_dog.png")
    assert disagreements(tmp_path, load(tmp_path)) == [
        "results.json gives robust_accuracy as 0.7, but its samples give 0.3.",
        "samples.csv is not as it was saved.",
        "Pictures in examples/ differ from their examples: 1, such as 3_cat_as_dog.png.",
    ]
