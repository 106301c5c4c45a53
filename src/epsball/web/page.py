"""What the page does when a visitor clicks."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import gradio as gr

from epsball.core.errors import Incomplete, InputError
from epsball.core.result import Progress
from epsball.web import attempts, controls, uploads, views
from epsball.web.attempts import AUDIT, Leash, Question
from epsball.web.controls import ANY, Controls
from epsball.web.station import Opinion, Picture, Station
from epsball.web.visit import Visit

Updates = dict[Any, Any]
WAITING = 16  # requests in the queue
VISITS = 200  # whose pictures are remembered
# On a phone, the outcome is below the controls.
REVEAL = "() => document.getElementById('outcome').scrollIntoView({behavior: 'smooth', block: 'nearest'})"
BAR = gr.Progress()  # as a default, it asks Gradio for a request's own
REFUSALS = (InputError, Incomplete)
FAILED = "The attack failed unexpectedly. The terminal that runs this page shows why."


class Playground:
    """`stations` gives each model's title, and a function that loads it when it is first chosen."""

    def __init__(self, stations: dict[str, Callable[[], Station]]) -> None:
        self.loaders = [cache(lambda load=load: attempts.warmed(load())) for load in stations.values()]
        self.loaders[0]()  # so that a fault shows in the terminal, and the first visitor need not wait
        with gr.Blocks(title="epsball playground", analytics_enabled=False) as self.blocks:
            self.ui = Controls(list(stations))
            self.connect()
        self.blocks.state_session_capacity = VISITS
        self.blocks.queue(max_size=WAITING, api_open=False)

    def connect(self) -> None:
        ui = self.ui
        everything = [each for each in vars(ui).values() if each is not ui.visit]
        # One request at a time uses the model: a job borrows it, and the global generators too.
        alone: dict[str, Any] = {"concurrency_id": "model", "concurrency_limit": 1, "outputs": everything}
        alone |= {"api_visibility": "private", "show_progress_on": ui.outcome}
        quick: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
        gr.on([self.blocks.load, ui.station.input], self.open, [ui.visit, ui.station], **alone)
        ui.picker.select(self.pick, ui.visit, **alone)
        ui.picker.upload(self.upload, ui.visit, **alone)
        # The browser redraws every output at each update, and a list of classes can be long.
        alone["outputs"] = [ui.outcome, ui.why, ui.attack, ui.smallest, ui.stop, ui.explain]
        ui.attack.click(self.attack, [ui.visit, ui.method, ui.norm, ui.radius, ui.target], **alone)
        ui.smallest.click(self.smallest, [ui.visit, ui.norm, ui.target], **alone)
        alone["show_progress_on"] = ui.why
        ui.explain.click(self.explain, ui.visit, **alone)
        gr.on([ui.attack.click, ui.smallest.click], None, js=REVEAL)
        ui.stop.click(self.stop, ui.visit, **quick)
        ui.method.input(self.fit_norm, [ui.visit, ui.method, ui.norm], [ui.norm, ui.radius], **quick)
        ui.norm.input(self.fit_radius, [ui.visit, ui.norm], ui.radius, **quick)

    def station(self, visit: Visit) -> Station:
        return self.loaders[visit.station]()

    def open(self, visit: Visit, number: int) -> Updates:
        try:
            station = self.loaders[number]()
            visit.station, visit.picture, visit.opinion = number, None, None
            if station.pictures:
                return self.show(visit, station.pictures[0], station.opinion(station.pictures[0]))
        except REFUSALS as error:
            return {self.ui.outcome: views.problem(error), self.ui.station: visit.station}
        invitation = views.notice(f"Upload an image for {station.title}.")
        return {self.ui.picker: views.picker(station, None), self.ui.outcome: invitation}

    def pick(self, visit: Visit, event: gr.EventData) -> Updates:
        station = self.station(visit)
        picture = station.pictures[event._data["place"]]
        return self.show(visit, picture, station.opinion(picture))

    def upload(self, visit: Visit, event: gr.EventData) -> Updates:
        try:
            return self.show(visit, *uploads.read(self.station(visit), event._data))
        except REFUSALS as error:
            return self.refusal(error)

    def refusal(self, error: Exception) -> Updates:
        return self.unexplained() | {self.ui.outcome: views.problem(error)}

    def unexplained(self, text: str = "") -> Updates:
        return {self.ui.why: text, self.ui.explain: gr.update(visible=False)}

    def show(self, visit: Visit, picture: Picture, opinion: Opinion) -> Updates:
        ui, station, first = self.ui, self.station(visit), visit.opinion is None
        visit.picture, visit.opinion, visit.result = picture, opinion, None
        updates: Updates = {
            ui.picker: views.picker(station, picture),
            ui.outcome: views.waiting(station, picture, opinion),
        }
        if first:  # only now is it known what the model gives
            names, methods = views.class_names(station, opinion.classes), attempts.methods(opinion.access)
            method = "pgd" if "pgd" in methods else AUDIT
            targets = [("Any", ANY), *((name, number) for number, name in enumerate(names))]
            updates |= {
                ui.method: gr.update(choices=controls.method_choices(methods), value=method),
                ui.target: gr.update(choices=targets, value=ANY),
                ui.norm: gr.update(choices=controls.norm_choices(method), value="linf"),
                ui.radius: self.fit_radius(visit, "linf"),
            }
        return updates | self.unexplained()

    def fit_norm(self, visit: Visit, method: str, norm: str) -> tuple[Any, Any]:
        fitting = norm if norm in attempts.norms(method) else attempts.norms(method)[0]
        radius = gr.skip() if fitting == norm else self.fit_radius(visit, fitting)
        return gr.update(choices=controls.norm_choices(method), value=fitting), radius

    def fit_radius(self, visit: Visit, norm: str) -> Any:
        return gr.update(**controls.radius_settings(norm, visit))

    def stop(self, visit: Visit) -> None:
        visit.leash.stopped = True

    def busy(self, busy: bool) -> Updates:
        ui = self.ui
        return {each: gr.update(visible=(each is ui.stop) == busy) for each in (ui.attack, ui.stop)} | {
            ui.smallest: gr.update(interactive=not busy)
        }

    def attack(
        self, visit: Visit, method: str, norm: str, radius: float, target: int, bar: gr.Progress = BAR
    ) -> Iterator[Updates]:
        yield from self.search(visit, (method, norm, radius, None if target == ANY else target), bar)

    def smallest(self, visit: Visit, norm: str, target: int, bar: gr.Progress = BAR) -> Iterator[Updates]:
        yield from self.search(visit, (AUDIT, norm, None, None if target == ANY else target), bar)

    def search(self, visit: Visit, asked: tuple[Any, ...], bar: gr.Progress) -> Iterator[Updates]:
        ui, picture, shown = self.ui, visit.picture, time.monotonic()
        visit.leash = leash = Leash()

        def show(event: Progress) -> None:
            nonlocal shown
            if time.monotonic() - shown > 0.2:
                shown = time.monotonic()
                bar(event.done, f"Searching: {event.passes:,} queries")

        if not attempts.is_brief(asked[0]):
            yield self.busy(True) | self.unexplained()
        try:
            if picture is None:
                raise InputError("Upload an image first.")
            visit.result = result = attempts.attempt(
                self.station(visit), picture, Question(*asked), leash, show
            )
            answer = views.outcome(result, picture, None if result.complete else leash.reason)
        except Exception as error:
            yield self.busy(False) | self.refusal(
                error if isinstance(error, REFUSALS) else InputError(FAILED)
            )
            if isinstance(error, REFUSALS):
                return
            raise
        yield self.busy(False) | self.unexplained() | {ui.outcome: answer}
        if result.attacked[0] and self.station(visit).model.queries is None:
            yield self.drawn(visit, only_if_cheap=True)

    def explain(self, visit: Visit) -> Iterator[Updates]:
        yield self.busy(True) | self.unexplained(views.notice("Drawing…"))
        yield self.drawn(visit, only_if_cheap=False) | self.busy(False)

    def drawn(self, visit: Visit, only_if_cheap: bool) -> Updates:
        ui, station, result = self.ui, self.station(visit), visit.result
        if result is None or visit.picture is None or station.model.queries is not None:
            return {ui.why: ""}
        visit.leash = Leash()
        try:
            attempts.survey(station, visit.picture, result, visit.leash, only_if_cheap)
        except REFUSALS as error:
            return {ui.why: views.problem(error), ui.explain: gr.update(visible=True)}
        if result.landscape is None and not only_if_cheap:
            return {ui.why: views.notice("There is no example to draw a plane through. Find one first.")}
        return {ui.why: views.why(result), ui.explain: gr.update(visible=result.landscape is None)}
