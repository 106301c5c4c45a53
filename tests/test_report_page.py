"""The HTML page, as text and in a browser."""

import base64
import io
import re
import shutil

import matplotlib
import numpy as np
import pytest
from PIL import Image
from report_cases import SMALLEST, built

from epsball.core.result import Finding, MoveRecord
from epsball.report.search.page.gallery import exhibits
from epsball.report.search.page.report import render

MARKUP = '<script>alert("x")</script> $\\frac$ {{ 7 * 7 }}'
VECTORS = {"image": False, "grid": False, "dtype": np.float32}


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"wrong": 0, "broken": 1, "unbroken": 0}, "on 1 input from"),
        ({"broken": 0}, "nothing to show"),
        ({"broken": 0, "unbroken": 0} | SMALLEST, "nothing to attack"),
        ({"broken": 0} | SMALLEST, "too few for a median"),
        (SMALLEST, "Accuracy against radius"),
        ({"stop": "smallest"}, "Median distance, at most"),
        ({"access": "labels", "query_limit": 100}, "Success against queries"),
        (
            {"names": ("tench, Tinca tinca", "crane, bird", "crane, tower")},
            'tench → <span class="wrong">crane, bird<',
        ),
        ({"targeted": True}, "Reached the target"),
        ({"broken": 1000, "names": None, "class_count": 1000}, "15 weakest of the 1,000 classes"),
        ({"names": ("no", "yes"), "shape": (16, 16), "layout": "without a channel axis"}, "Change ×64"),
        ({"dtype": np.float32, "grid": False, "bounds": [None, None]}, "only pictures of the examples"),
        (VECTORS | {"shape": (4,)}, "4 of 4 values moved"),
        (VECTORS | {"shape": (2, 64), "broken": 1}, "as lines"),
        ({"job": "attack", "method": "pgd", "settings": {"steps": 7}}, "seed=0, steps=7)"),
    ],
)
def test_every_kind_of_result_has_a_page(case, words):
    page = render(built(**case))
    assert words in page
    assert not re.search(r"\b(nan|inf)\b", re.sub(r'src="[^"]*"', "", page))


def test_the_gallery_shows_the_real_pixels():
    result = built(shape=(8, 10, 3), layout="channels last")
    shown = [
        Image.open(io.BytesIO(base64.b64decode(data)))
        for data in re.findall(r'png;base64,([^"]*)', render(result))
    ]
    original, change, example = map(np.asarray, shown[:3])
    assert len(shown) == 15  # the five that were broken
    assert np.array_equal(original, result.originals[2])
    assert np.array_equal(example, result.examples[2])
    assert np.array_equal(change, np.where(example > original, 255, 0))


def test_8_bit_originals_are_compared_with_examples_off_the_grid():
    result = built(grid=False)
    result.examples = (result.examples / 255).astype(np.float32)
    gains = {each.at: each.pictures.gain for each in exhibits(result)}
    assert gains == pytest.approx({at: 127.5 / (at - 1) for at in range(2, 7)}, rel=1e-4)


def test_plots_ignore_the_users_matplotlib_settings():
    result = built(**SMALLEST)
    plain = render(result)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 40}):
        assert render(result) == plain
        assert matplotlib.rcParams["font.size"] == 40


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_it_is_offline_inert_and_fits_a_phone(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    result = built(broken=30, names=(MARKUP, "x" * 200, "fox"), access="scores", data=MARKUP, **SMALLEST)
    result.files = [MARKUP] * result.inputs
    result.findings = [Finding("odd", MARKUP, warning=True)]
    result.moves = [MoveRecord("square", 30, 123456, 30)]
    result.complete, result.planned, result.provenance.command = False, 100, MARKUP
    address = result.save(tmp_path).as_uri()
    requests = []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 700}, offline=True)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert requests == [address]
        assert page.locator("script").count() == 0
        assert page.inner_text("pre") == MARKUP
        assert "holds 35 of 100 inputs" in page.inner_text(".banner.bad")
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 2 + 3 * 8
        assert page.evaluate("document.documentElement.scrollWidth") == 360
