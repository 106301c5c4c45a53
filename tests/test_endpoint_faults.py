"""A server that fails: nothing is misread, no limit is passed, and what was found is kept."""

# ruff: noqa: F811 (`server` is an imported fixture)

import asyncio
import json
import signal
import threading
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from endpoint_cases import BROKEN, X, Y, connect, server, square  # noqa: F401
from stand_in import StandIn, brightness

import epsball
from epsball.cli import main
from epsball.core.errors import Incomplete, InputError, Interrupted
from epsball.models.endpoint import transport


def drip(handler):
    """Each byte comes soon after the last, and the end never does."""
    handler.reply(200, b"", Content_Length=10**6)
    while not handler.server.ended.wait(0.02):
        handler.wfile.write(b" ")
    return True


def wrong_way_round(handler):
    return brightness(handler.x)[:, ::-1]


FAULTS = {
    "429": lambda handler: handler.reply(429, {}, Retry_After=0),
    "502": lambda handler: handler.reply(502, b"<html>"),
    "503": lambda handler: handler.reply(503, {}, Retry_After="soon"),
    "504": lambda handler: handler.reply(504, {}),
    "dropped": lambda handler: handler.hang_up(),
    "cut off": lambda handler: handler.reply(200, b'{"outputs": [', Content_Length=99) and handler.hang_up(),
    "garbage": lambda handler: handler.reply(200, b"\xff\x00<html>"),
    "nested": lambda handler: handler.reply(200, b"[" * 50_000),
    "error as 200": lambda handler: handler.reply(200, {"error": "oops"}),
    "short": lambda handler: handler.answer(wrong_way_round(handler)[1:]),
    "long": lambda handler: handler.answer(np.tile(wrong_way_round(handler), (2, 1))),
    "wide": lambda handler: handler.answer(np.tile([0.0, 0.0, 1.0], (len(handler.x), 1))),
    "nan": lambda handler: handler.answer(wrong_way_round(handler) * [1, np.nan]),
    "infinite": lambda handler: handler.answer(wrong_way_round(handler) + np.array([0, np.inf])),
    "oversized": lambda handler: handler.reply(200, b" " * 2**18),
}


@pytest.fixture(autouse=True)
def _small_replies(monkeypatch):
    monkeypatch.setattr(transport, "MOST_BYTES", 2**17)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_changes_nothing_but_the_count(server, fault):
    server.fault = lambda number, handler: number % 4 == 2 and FAULTS[fault](handler)
    model = connect(server.url())
    result = square(model, queries=40)
    assert (result.clean_accuracy, result.fooled.tolist(), result.complete) == (1, BROKEN, True)
    assert result.queries.sum() == server.rows
    assert result.queries.max() <= 40
    assert model.retried == sum(len(each["x"]) for each in server.seen[1::4])
    assert f"{model.retried} of the {server.rows} queries" in next(
        finding.text for finding in result.findings if finding.code == "retried"
    )


def first_incomplete(server, **options):
    with pytest.raises(Incomplete) as caught:
        square(connect(server.url(), **options), queries=200)
    result = caught.value.result
    assert not result.complete
    assert (result.clean_accuracy, result.fooled.tolist()) == (1, BROKEN)
    assert (brightness(result.x).argmax(1) != Y).tolist() == BROKEN
    assert result.queries.sum() == server.rows
    return str(caught.value)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_leaves_the_job_incomplete_with_its_finds(server, fault):
    server.fault = lambda number, handler: number > 25 and FAULTS[fault](handler)
    assert "at the last of" in first_incomplete(server)
    assert len(server.seen) == 25 + (7 if fault[0] in "45" or fault in ("dropped", "cut off") else 3)


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_other_errors_are_not_retried(server, status):
    server.fault = lambda number, handler: number > 25 and handler.reply(status, {"error": "no"})
    assert f"answered {status}" in first_incomplete(server)
    assert len(server.seen) == 26


def test_a_server_that_goes_away_is_charged_only_for_what_it_got(server):
    def last_answer(number, handler):
        if number == 25:
            server.shutdown()
            server.server_close()
            handler.hang_up()
            handler.send_header = lambda *header, send=handler.send_header: (
                send(*header),
                send("Connection", "close"),
            )

    server.fault = last_answer
    assert "cannot be reached" in first_incomplete(server)


@pytest.mark.parametrize("access", ["scores", "labels"])
def test_a_search_for_the_smallest_change_keeps_8_bit_examples_too(server, access):
    x = (X[:6] * 255).round().astype(np.uint8)
    server.fault = lambda _, handler: server.rows > 200 and handler.reply(503, {})
    with pytest.raises(Incomplete) as caught:
        epsball.audit(connect(server.url()), x, Y[:6], access=access)
    result = caught.value.result
    assert result.x.dtype == np.uint8
    assert result.fooled.all()
    assert (brightness(result.x / 255).argmax(1) != Y[:6]).all()


def test_a_new_version_stops_the_job(server):
    server.fault = lambda number, _: number == 25 and setattr(server, "version", "2")
    assert "version changed from '1' to '2'" in first_incomplete(server)


@pytest.mark.parametrize("slow", [drip, lambda handler: handler.server.ended.wait()])
def test_the_timeout_covers_the_whole_reply(server, slow):
    server.fault = lambda _, handler: slow(handler)
    with pytest.raises(
        Incomplete, match=r"no reply within 0.3 seconds, at the last of 3 tries. Raise --timeout"
    ):
        connect(server.url("mlflow"), timeout=0.3)(torch.zeros(1, 4))


@pytest.mark.parametrize("start", range(5, 32, 3))
def test_a_dead_server_never_passes_for_a_robust_model(server, start):
    """Wherever it dies, even if the retries would use up all that is left of each limit."""
    server.fault = lambda number, handler: number >= start and handler.reply(503, {})
    try:
        result = square(connect(server.url()), X[6:], Y[6:], queries=30)
    except Incomplete as error:
        result = error.result
    assert result.complete == (len(server.seen) < start)
    assert result.queries.sum() == server.rows
    assert result.queries.max() <= 30


def test_a_nan_among_good_rows_is_asked_again_in_a_check(server):
    def one_nan(number, handler):
        scores = brightness(handler.x)
        scores[-1] = np.nan
        return len(scores) > 1 and handler.answer(scores)

    server.fault = one_nan
    result = square(connect(server.url()))
    assert (result.clean_accuracy, result.fooled.tolist()) == (1, BROKEN)
    assert result.queries.sum() == server.rows


def test_an_input_that_gets_only_nan_is_not_counted_as_wrong(server):
    server.predict = lambda x: np.where(x[:, 0, 0, :1] == X[3, 0, 0, 0], np.nan, brightness(x))
    with pytest.raises(Incomplete, match="answered with NaN") as caught:
        square(connect(server.url()))
    assert caught.value.result is None


@pytest.mark.parametrize(("fault", "message"), [("garbage", "not JSON"), ("short", "7 answers for 8 rows")])
def test_a_server_that_never_makes_sense_is_bad_input(server, fault, message):
    server.fault = lambda _, handler: FAULTS[fault](handler)
    with pytest.raises(InputError, match=message):
        square(connect(server.url()))


def test_requests_shrink_until_the_server_takes_them(server):
    server.fault = lambda _, handler: len(handler.x) > 3 and handler.reply(413, b"too large")
    model = connect(server.url())
    assert model(torch.from_numpy(X)).argmax(1).tolist() == Y.tolist()
    assert (server.rows, model.retried) == (10 + 5 + 10, 15)


@pytest.fixture
def waits(monkeypatch):
    """A clock that moves only when the client sleeps."""
    slept = []

    async def sleep(seconds):
        slept.append(seconds)

    monkeypatch.setattr(transport, "time", SimpleNamespace(monotonic=lambda: sum(slept), time=lambda: 1e9))
    monkeypatch.setattr(transport, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    monkeypatch.setattr(transport, "FIRST_WAIT", 0.25)
    return slept


def test_waits_double_and_retry_after_is_honoured(server, waits):
    headers = [{}, {}, {}, {"Retry_After": 17}, {"Retry_After": formatdate(1e9 + 40, usegmt=True)}]
    server.fault = lambda number, handler: number <= 5 and handler.reply(429, {}, **headers[number - 1])
    connect(server.url("mlflow"))(torch.zeros(1, 4))
    assert waits == [0.25, 0.5, 1, 17, 40]


def test_a_very_long_retry_after_ends_the_job(server):
    server.fault = lambda number, handler: number > 25 and handler.reply(429, {}, Retry_After=3600)
    assert "pause of 3,600 seconds" in first_incomplete(server)


def test_overlapping_requests_keep_to_the_rate(server, waits):
    connect(server.url("mlflow"), rate=4)(torch.zeros(256 * 6, 1))
    assert waits == [0.25] * 5


def test_a_redirect_is_not_followed(server):
    elsewhere = StandIn()
    server.fault = lambda _, handler: handler.reply(307, {}, Location=f"{elsewhere.url()}/infer")
    with pytest.raises(InputError, match="307, a redirect"):
        square(connect(server.url()))
    elsewhere.stop()
    assert (len(server.seen), elsewhere.sockets) == (1, [])


def test_ctrl_c_does_not_wait_for_the_reply(server):
    def interrupt(number, handler):
        return (
            number == 25
            and not signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            and server.ended.wait()
        )

    server.fault = interrupt
    with pytest.raises(Interrupted) as caught:
        square(connect(server.url(), timeout=1000), queries=200)
    assert caught.value.result.fooled.tolist() == BROKEN
    assert caught.value.result.queries.sum() == server.rows


def test_the_command_saves_an_incomplete_result_and_passes_no_gate(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", x=X, y=Y)
    server.fault = lambda number, handler: number > 25 and handler.reply(503, {})
    line = f"attack {server.url()} data.npz --method square --eps 0.1 --rate 1e6 --fail-under 0.1"
    with pytest.raises(SystemExit, match="3"):
        main(line.split())
    saved = json.loads(Path("epsball-out/results.json").read_text())
    assert (saved["complete"], saved["robust_accuracy"]) == (False, 0.4)
    assert "503 Service Unavailable" in capsys.readouterr().err
