"""Image files and folders."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from epsball.core.errors import InputError
from epsball.core.model import Card, Preprocessing
from epsball.data import open_data

PLAIN = Card("model")
NAMED = Card(
    "model", ("tench, Tinca tinca", "sea lion", "crane", "crane"), tuple(f"n0000000{n}" for n in range(4))
)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def tree(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), "red").save(root / file, "PNG")
    return root


def only_batch(data, card=PLAIN, **options):
    (batch,) = open_data(data, card=card, **options).batches()
    return batch


def seen(folder, image, name="image.png", save=None, **preprocessing):
    image.save(folder / name, **save or {})
    card = Card("model", preprocessing=Preprocessing(**preprocessing))
    return only_batch(folder / name, card).x[0].numpy()


@pytest.mark.parametrize("size", [(37, 50), (51, 30), (9, 13)])
@pytest.mark.parametrize("resize", [None, 19, (21, 23)])
def test_resize_and_crop_are_torchvisions(tmp_path, size, resize):
    functional = pytest.importorskip("torchvision.transforms.functional")
    image = Image.fromarray(noise(*size, 3))
    resized = functional.resize(image, resize, functional.InterpolationMode.BICUBIC) if resize else image
    expected = functional.pil_to_tensor(functional.center_crop(resized, 16)).numpy()
    assert np.array_equal(
        seen(tmp_path, image, resize=resize, crop=(16, 16), interpolation="bicubic"), expected
    )


def test_an_image_of_the_models_size_is_left_alone(tmp_path):
    values = noise(16, 12, 3)
    found = seen(tmp_path, Image.fromarray(values), resize=20, crop=(16, 12))
    assert np.array_equal(found, values.transpose(2, 0, 1))
    card = Card("model", preprocessing=Preprocessing(resize=20, crop=(16, 12)))
    assert "1 of 1 images had the model's size" in open_data(tmp_path, card=card).findings[0].text


def test_images_are_read_as_a_person_sees_them(tmp_path):
    def pixel(image, *name, **options):
        return seen(tmp_path, image, *name, **options)[:, 0, 0].tolist()

    assert pixel(Image.new("L", (2, 2), 9)) == [9]
    assert pixel(Image.new("L", (2, 2), 9), channels=3) == [9, 9, 9]
    assert pixel(Image.new("1", (2, 2), 1)) == [255]
    assert pixel(Image.new("RGB", (2, 2), (9, 8, 7)).quantize()) == [9, 8, 7]
    assert pixel(Image.new("RGB", (2, 2), (9, 9, 9)).quantize()) == [9]
    assert pixel(Image.new("RGBA", (2, 2), (9, 8, 7, 0))) == [255, 255, 255]
    assert pixel(Image.new("CMYK", (2, 2), (0, 255, 255, 0)), "image.tif") == [255, 0, 0]
    assert pixel(Image.fromarray(np.full((2, 2), 100 * 257, np.uint16))) == [100]

    deep = Image.fromarray(np.zeros((2, 2), np.uint16))
    assert pixel(deep, save={"transparency": 0}) == [255]
    assert pixel(Image.new("L", (2, 2), 9), save={"exif": b"Exif\0\0damaged"}) == [9]

    values, exif = noise(3, 5), Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    assert np.array_equal(
        seen(tmp_path, Image.fromarray(values), save={"exif": exif})[0], np.rot90(values, -1)
    )


def test_a_grey_image_among_colour_ones_has_three_channels(tmp_path):
    Image.new("L", (4, 4)).save(tree(tmp_path, "b.png") / "a.png")
    assert only_batch(tmp_path).x.shape == (2, 3, 4, 4)
    assert only_batch(tmp_path, rows=":1").x.shape == (1, 3, 4, 4)


@pytest.mark.parametrize(
    ("folders", "card", "labels"),
    [
        (["Sea_Lion", "tinca tinca"], NAMED, [1, 0]),
        (["n00000001", "n00000003_crane"], NAMED, [1, 3]),
        (["10", "2"], PLAIN, [10, 2]),
        (["00003"], NAMED, [3]),
    ],
)
def test_folders_are_matched_to_classes(tmp_path, folders, card, labels):
    source = open_data(tree(tmp_path, *(f"{name}/1.png" for name in folders)), card=card)
    assert next(source.batches()).y.tolist() == labels
    assert (source.findings, source.classes) == ([], None)


def test_unknown_folders_go_in_sorted_order_and_strays_are_counted(tmp_path):
    tree(tmp_path, "dog/1.PNG", "cat/deep/2.png", "cat/._2.png", "cat/notes.txt", "logo.png", ".git/3.png")
    (tmp_path / "dog/loop").symlink_to(tmp_path)
    source = open_data(tmp_path, card=PLAIN)
    assert (source.files, source.classes) == (("cat/deep/2.png", "dog/1.PNG"), ("cat", "dog"))
    assert next(source.batches()).y.tolist() == [0, 1]
    assert "cat = 0, dog = 1" in source.findings[0].text
    assert "3 stray files" in source.findings[1].text


@pytest.mark.parametrize(
    ("files", "card", "message"),
    [
        (["crane/1.png"], NAMED, "several of the model's classes"),
        (["sea lion/1.png", "emu/1.png"], NAMED, "emu match no class"),
        (["ant/1.png", "emu/1.png"], NAMED, "model's 4 classes"),
        (["3/1.png", "emu/1.png"], PLAIN, "emu match no class"),
        (["emu/1.png"], PLAIN, "one folder"),
        (["train/a/1.png", "val/a/1.png"], PLAIN, "splits"),
        (["a/1.png", "b/notes.txt", "c/1.png"], PLAIN, "b hold no images"),
        (["data.npz"], PLAIN, "no images.*data.npz"),
    ],
)
def test_ambiguous_folders_are_refused(tmp_path, files, card, message):
    with pytest.raises(InputError, match=message):
        open_data(tree(tmp_path, *files), card=card)


def test_loose_images_have_no_labels_unless_given(tmp_path):
    tree(tmp_path, "b.png", "a.png")
    assert only_batch(tmp_path).y is None
    source = open_data([tmp_path / "b.png", str(tmp_path / "a.png")], [5, 6], card=PLAIN)
    assert (source.files, next(source.batches()).y.tolist()) == (("b.png", "a.png"), [5, 6])


def test_rows_may_be_file_names(tmp_path):
    root = tree(tmp_path / "val", "0/a.png", "0/b.png", "1/a.png", "1/c.png")
    (tmp_path / "rows.txt").write_text("c.png\ndata\\val\\1\\a.png\nb\n")
    batch = only_batch(root, rows=str(tmp_path / "rows.txt"))
    assert (batch.rows.tolist(), batch.y.tolist()) == ([3, 2, 1], [1, 1, 0])
    assert only_batch(tree(root, "1/e\u0301.png"), rows=["é.png"]).rows.tolist() == [4]
    for name, message in [("a.png", "fits 2 files"), ("0/c.png", "not among")]:
        with pytest.raises(InputError, match=message):
            only_batch(root, rows=[name])


def test_differing_sizes_need_a_resize(tmp_path):
    Image.new("RGB", (6, 5)).save(tree(tmp_path, "a.png") / "b.png")
    with pytest.raises(InputError, match=r"a\.png comes to 4x4 and b\.png to 5x6.*--resize"):
        only_batch(tmp_path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [10_000, 60_000])
def test_an_oversized_image_is_refused_from_its_header(tmp_path, side):
    content = bytearray((tree(tmp_path, "a.png") / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match="over 89,000,000 pixels"):
        open_data(tmp_path, card=PLAIN)


def test_a_damaged_image_is_named(tmp_path):
    Image.fromarray(noise(32, 32)).save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:300])
    with pytest.raises(InputError, match=r"Cannot read the image .*a\.png"):
        only_batch(tmp_path)
