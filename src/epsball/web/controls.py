"""The page's layout, and the settings that its controls offer."""

from importlib.resources import files
from typing import Any

import gradio as gr

from epsball.report.parts.phrases import NORMS
from epsball.web import attempts
from epsball.web.visit import Visit

ANY = -1
TITLES = {
    "audit": "Audit: the best of all",
    "gradient": "Plain gradient",
    "rfgsm": "R+FGSM",
    "momentum": "Momentum",
    "lbfgs": "L-BFGS",
    "cw": "Carlini and Wagner",
    "deepfool": "DeepFool",
    "sigma-zero": "σ-zero",
    "square": "Square",
    "simba": "SimBA",
    "boundary": "Boundary",
    "hopskipjump": "HopSkipJump",
    "rays": "RayS",
}
# By norm: the label, the step, the most, and the default for small pictures and for others.
RADII = {
    "linf": ("Radius, in levels of 255", 1, 128, 40, 8),
    "l2": ("Radius, as a length", 0.05, 20, 2.5, 2),
    "l1": ("Radius, as a sum of moves", 1, 300, 20, 100),
    "l0": ("Radius, in values changed", 1, 500, 20, 100),
}
SMALL = 2000  # values
HEADER = """<div class="epsball"><header><p class="kicker">epsball playground</p>
<h1>Watch a classifier get fooled</h1>
<p class="soft">Pick an image, and let an attack find a small change that gives it another class.</p>
</header></div>"""


def asset(name: str) -> str:
    return files("epsball.web").joinpath("templates", name).read_text(encoding="utf-8")


def method_choices(names: list[str]) -> list[tuple[str, str]]:
    return [(TITLES.get(name, name.upper()), name) for name in names]


def norm_choices(method: str) -> list[tuple[str, str]]:
    return [(NORMS[norm], norm) for norm in attempts.norms(method)]


def radius_settings(norm: str, visit: Visit) -> dict[str, Any]:
    label, step, most, small, other = RADII[norm]
    value = small if visit.picture is not None and visit.picture.x.numel() < SMALL else other
    return {"label": label, "minimum": step, "step": step, "maximum": most, "value": value}


def panel(value: str = "", script: str | None = None, **settings: Any) -> gr.HTML:
    return gr.HTML(value, js_on_load=script, apply_default_css=False, **settings)


class Controls:
    """Made inside `gr.Blocks`."""

    def __init__(self, titles: list[str]) -> None:
        self.visit = gr.State(Visit())
        panel(HEADER)
        with gr.Row():
            with gr.Column(scale=4, min_width=290):
                offered = [(title, number) for number, title in enumerate(titles)]
                self.station = gr.Radio(offered, value=0, container=False, visible=len(titles) > 1)
                self.picker = panel(script=asset("picker.js"))
                with gr.Group():
                    with gr.Row():
                        self.method = gr.Dropdown(
                            method_choices([attempts.AUDIT]), label="Method", min_width=120
                        )
                        self.target = gr.Dropdown([("Any", ANY)], label="Target class", min_width=120)
                    self.norm = gr.Radio(norm_choices(attempts.AUDIT), value="linf", label="Norm")
                    self.radius = gr.Slider(**radius_settings("linf", Visit()), buttons=[])
                self.attack = gr.Button("Attack", variant="primary")
                self.smallest = gr.Button("Find the smallest change")
                self.stop = gr.Button("Stop", variant="stop", visible=False)
            with gr.Column(scale=7, min_width=290):
                self.outcome = panel(elem_id="outcome")
                self.explain = gr.Button("Show why it works", visible=False)
        self.why = panel(elem_id="why")


def theme() -> gr.Theme:
    """In the report's colours and the system's fonts, and light like the report even in a dark browser."""
    look = gr.themes.Default(
        primary_hue="blue", neutral_hue="slate", font=["system-ui", "sans-serif"], font_mono=["monospace"]
    ).set(
        color_accent="#2458a6",
        slider_color="#2458a6",
        button_primary_background_fill="#2458a6",
        button_primary_background_fill_hover="#1b4585",
    )
    for name in [name for name in vars(look) if name.endswith("_dark")]:
        setattr(look, name, getattr(look, name.removesuffix("_dark"), None))
    return look
