"""The playground: in a browser, at its door, and in its parts. Servers listen on 127.0.0.1 only."""

import base64
import io
import os
import shlex
import shutil
import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from PIL import Image
from toys import Apply, linear_case

import epsball
from epsball.cli import main
from epsball.cli.commands.serve import spelled, stations

pytest.importorskip("gradio")
import httpx

from epsball.web import attempts, server, uploads
from epsball.web.attempts import Leash, Question
from epsball.web.station import Station

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:gradio")
SHAPE = (3, 12, 12)
MARKUP = "<img src=x onerror=alert(1)> ${7 * 7} {{7}}"
CLASSES = ["cat", "dog", "fox", MARKUP]
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
MODEL, X, _ = linear_case(SHAPE)
X = (X * 255).round().byte()


def station():
    return Station("toy", epsball.load_model(MODEL, classes=CLASSES), "toy.py:net").add(X)


def encoded(image, kind="png"):
    file = io.BytesIO()
    image.save(file, kind)
    return file.getvalue()


def sent(content, name="a.png"):
    return {"name": name, "content": base64.b64encode(content).decode()}


@contextmanager
def serving(password=None):
    with server.listen("127.0.0.1", 0, password) as listening:
        running = server.server({"toy": station}, password)
        thread = threading.Thread(target=running.run, args=([listening],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        running.should_exit = True
        thread.join()


@pytest.fixture(scope="module")
def address():
    with serving() as found:
        yield found


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_visitor_uploads_attacks_and_downloads_an_example_that_holds(address, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    picture = Image.fromarray(X[5].permute(1, 2, 0).numpy())
    target = (int(MODEL(X[5:6] / 255).argmax()) + 1) % 3
    requests = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.set_default_timeout(240_000)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        page.wait_for_selector(".exhibit")

        def upload(name, content):
            page.set_input_files(
                "input[type=file]", {"name": name, "mimeType": "image/png", "buffer": content}
            )

        upload("notes.png", b"not a picture")
        assert "notes.png is not an image" in page.wait_for_selector("[role=alert]").inner_text()
        upload(MARKUP, encoded(picture))
        assert page.wait_for_selector(".exhibit p").inner_text() == MARKUP
        page.get_by_label("Target class").click()
        page.get_by_role("option", name=CLASSES[target]).click()
        page.get_by_role("button", name="Attack").click()
        with page.expect_download() as download:
            page.get_by_text("Download the example").click()
        download.value.save_as(tmp_path / "example.png")
        assert f"--method pgd --norm linf --eps 40/255 --target {target}" in page.inner_text("pre")
        page.wait_for_selector("#why img")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("img[src=x]").count() == 0

        other = browser.new_page()
        other.goto(address)
        assert other.wait_for_selector(".exhibit p", timeout=240_000).inner_text() == "row 0"
    assert all(each.startswith((address, "data:", "blob:")) for each in requests)
    example = torch.from_numpy(np.array(Image.open(tmp_path / "example.png"))).permute(2, 0, 1)
    assert int(MODEL(example[None] / 255).argmax()) == target
    assert 0 < int((example.int() - X[5].int()).abs().max()) <= 40


def test_only_the_pages_own_routes_and_values_get_through(address, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    join, file = "/gradio_api/queue/join", {"path": str(secret), "meta": {"_type": "gradio.FileData"}}
    with httpx.Client(base_url=address, trust_env=False, timeout=240) as client:
        assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
        assert client.get("/config").json()["analytics_enabled"] is False
        for path in (f"file={secret}", f"file={address}/config", f"proxy={address}/config", "deep_link"):
            assert client.get(f"/gradio_api/{path}").status_code == 404
        assert client.post("/gradio_api/upload", files={"files": b"x"}).status_code == 404
        assert client.post(join, json={"data": [None, file], "fn_index": 0}).status_code == 400
        assert client.post(join, content=b"0" * (2 * uploads.MOST_BYTES)).status_code == 413
        assert client.get("/", headers={"host": "other.invalid"}).status_code == 403
        assert client.post(join, json={"data": []}, headers={"origin": "null"}).status_code == 403


def test_a_password_covers_every_route():
    with (
        serving("ünïcode words") as address,
        httpx.Client(base_url=address, trust_env=False, timeout=240) as client,
    ):
        for path in ("/", "/config", "/theme.css"):
            assert client.get(path).status_code == client.get(path, auth=("me", "wrong")).status_code == 401
            assert client.get(path, auth=("me", "ünïcode words")).status_code == 200


@pytest.mark.parametrize("password", [None, "short"])
def test_another_address_needs_a_password(password, monkeypatch):
    monkeypatch.setattr(server.socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    for host in ("0.0.0.0", "", "::"):
        with pytest.raises(epsball.InputError, match="EPSBALL_PASSWORD"):
            server.listen(host, 0, password)


def test_a_port_in_use_is_named(address):
    with pytest.raises(epsball.InputError, match="another --port"):
        server.listen("127.0.0.1", int(address.rpartition(":")[2]), None)


@pytest.mark.parametrize(
    ("mode", "size", "kind"), [("RGB", (40, 30), "jpeg"), ("RGBA", (5, 9), "png"), ("L", (12, 12), "webp")]
)
def test_an_upload_is_fitted_to_the_data(mode, size, kind):
    picture, opinion = uploads.read(station(), sent(encoded(Image.new(mode, size), kind)))
    assert picture.x.shape == SHAPE
    assert opinion.ranking[0][0] == int(MODEL(picture.x[None] / 255).argmax())


def test_without_data_the_models_channels_are_found():
    grey = Station("toy", epsball.load_model(linear_case((1, 12, 12))[0]), "toy.py:net")
    assert uploads.read(grey, sent(encoded(Image.new("RGB", (12, 12)))))[0].x.shape == (1, 12, 12)
    with pytest.raises(epsball.InputError, match="--resize"):
        uploads.read(grey, sent(encoded(Image.new("RGB", (20, 20)))))


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (sent(b""), "not an image"),
        (sent(encoded(Image.effect_noise((64, 64), 50))[:200]), "not an image"),
        (sent(encoded(Image.new("1", (8000, 8000)))), "50 million pixels"),
        ({"name": "a.png", "content": None}, "larger than 10 MB"),
        (os.devnull, "No file arrived"),
    ],
)
def test_a_bad_upload_is_explained(message, words):
    with pytest.raises(epsball.InputError, match=words):
        uploads.read(station(), message)


def test_a_long_attack_ends_when_told_or_out_of_time(monkeypatch):
    shown, events, leash = station(), [], Leash()

    def show(event):
        events.append(event)
        leash.stopped = len(events) >= 30

    question = Question("boundary", "l2", None, None)
    result = attempts.attempt(shown, shown.pictures[0], question, leash, show)
    assert (len(events), result.complete, bool(result.fooled[0])) == (30, False, True)
    monkeypatch.setattr(attempts, "MOST_SECONDS", -1)
    assert attempts.attempt(shown, shown.pictures[0], question, Leash(), show).queries[0] < result.queries[0]


def test_methods_follow_from_what_the_model_gives():
    labels = Station("toy", epsball.load_model(Apply(lambda x: MODEL(x).argmax(1))), "toy.py:net").add(X)
    offered = attempts.methods(labels.opinion(labels.pictures[0]).access)
    assert "hopskipjump" in offered
    assert not {"square", "pgd"} & set(offered)


def test_the_command_shown_repeats_the_attack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my net.py").write_text(f"from toys import linear_case\nnet = linear_case({SHAPE})[0]\n")
    np.savez("data.npz", x=X.numpy(), y=MODEL(X / 255 - 0.01).argmax(1).numpy())
    (load,) = stations("my net.py:net", "data.npz", {"mean": (0.01,), "trust": False}).values()
    result = attempts.attempt(load(), load().pictures[3], Question("pgd", "l2", 1.5, None), Leash(), id)
    with pytest.raises(SystemExit, match="0"):
        main([*shlex.split(result.provenance.command)[1:], "--no-pictures"])
    assert result.fooled[0]
    assert np.array_equal(epsball.load("epsball-out").x, result.x)
    assert spelled({"crop": (2, 3), "full_size": True}) == ["--crop=2,3", "--full-size"]


@pytest.mark.parametrize(("x", "words"), [(torch.rand(4, 24), "shows images"), (X - 128.0, "--mean")])
def test_data_that_no_png_could_hold_is_refused(x, words):
    with pytest.raises(epsball.InputError, match=words):
        station().add(x)
