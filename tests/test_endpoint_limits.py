"""What may be sent, to where, and what must stay secret."""

# ruff: noqa: F811 (`server` is an imported fixture)

import logging
import ssl
import subprocess
import traceback
from pathlib import Path

import numpy as np
import pytest
import torch
from endpoint_cases import X, Y, connect, server, square  # noqa: F401
from stand_in import StandIn

from epsball.cli import main
from epsball.core.errors import Incomplete, InputError
from epsball.models.endpoint import address

TOKEN = "tok-4f9a/secret"


def test_nothing_is_sent_before_the_notice(server):
    model = connect(server.url(), rate=None)
    assert model.notice(10, 60) == (
        f"Sending at most 600 queries to {server.url()} (60 an input, retries included; "
        "at most 20 requests a second)."
    )
    assert "at most 10,000 queries" in model.notice(10, None)
    assert "at most 99,900 queries" in model.notice(300, model.queries)
    assert "at most 100,000 queries" in model.notice(None, None)
    assert server.sockets == []


def test_the_default_limit_is_lowered_to_fit_the_total_of_each_job(server):
    model = connect(server.url(), total_queries=555)
    for _ in range(2):
        result = square(model, X[6:].repeat(2, 0), Y[6:].repeat(2), queries=None)
        assert (result.complete, result.setup.query_limit) == (True, 69)
    assert 555 < server.rows <= 2 * 555


@pytest.mark.parametrize(
    ("queries", "total", "mend"),
    [
        (60, 500, r"--total-queries 600.*--limit 8.*--queries 50"),
        (None, 200, r"--total-queries 500.*--limit 4"),
    ],
)
def test_a_job_beyond_the_total_is_refused_before_any_request(server, queries, total, mend):
    with pytest.raises(InputError, match=mend):
        square(connect(server.url(), total_queries=total), queries=queries)
    assert server.sockets == []


def test_the_total_holds_for_data_of_unknown_length(server):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return zip(torch.from_numpy(X), Y, strict=True)

    with pytest.raises(Incomplete, match="total of 150 queries") as caught:
        square(connect(server.url(), total_queries=150), Stream(), None)
    assert 140 < caught.value.result.queries.sum() == server.rows <= 150


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("http://127.0.0.1:{port}", {}, "/v2/models/NAME or /v1/models/NAME or /invocations"),
        ("http:///v2/models/m", {}, "Cannot read the model's URL"),
        ("http://127.0.0.1:port/v2/models/m", {}, "Cannot read the model's URL"),
        ("http://127.0.0.1:{port}/hunter2@127.0.0.1/v2/models/m", {}, "Cannot read the model's URL"),
        ("http://127.0.0.1:{port}/invocations", {"rate": 0}, "rate must be a number above 0"),
        ("http://127.0.0.1:{port}/invocations", {"timeout": float("nan")}, "timeout must be"),
        ("http://127.0.0.1:{port}/invocations", {"total_queries": 0}, "total_queries must be"),
        ("http://127.0.0.1:{port}/invocations", {"token": "hunter2"}, "token: not an option"),
        ("http://127.0.0.1:{port}/invocations", {"token_env": "hunter2"}, "variable .* is not set"),
    ],
)
def test_bad_settings(server, url, options, message):
    with pytest.raises(InputError, match=message) as caught:
        connect(url.format(port=server.server_port), **options)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("status", "mend"), [(404, "model's name"), (401, "Put one in EPSBALL_TOKEN")])
def test_a_wrong_name_or_a_missing_token_costs_one_request(server, status, mend):
    server.fault = lambda _, handler: handler.reply(status, {"error": "no"})
    with pytest.raises(InputError, match=mend):
        square(connect(server.url()))
    assert len(server.seen) == 1


def test_a_server_that_is_not_running_is_bad_input(server):
    server.stop()
    with pytest.raises(InputError, match=r"cannot be reached .* that the server is running"):
        square(connect(server.url()))


def test_proxy_settings_are_ignored(server, monkeypatch):
    proxy = StandIn()
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.server_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    connect(server.url())(torch.from_numpy(X))
    proxy.stop()
    assert (server.rows, proxy.sockets) == (10, [])


def test_secrets_do_not_leave_the_machine_in_clear_text(server, monkeypatch):
    assert [address._is_loopback(host) for host in ("127.0.0.1", "::1", "localhost")] == [True] * 3
    assert not any(map(address._is_loopback, ("localhost.invalid", "127.0.0.1.invalid", "192.0.2.1")))
    monkeypatch.setattr(address, "_is_loopback", lambda host: False)  # the stand-in plays a distant server
    connect(server.url())
    for url in (server.url().replace("//", "//me:pw@"), server.url() + "?key=abc"):
        with pytest.raises(InputError, match="clear text"):
            connect(url)
    monkeypatch.setenv("EPSBALL_TOKEN", TOKEN)
    with pytest.raises(InputError, match="the token in EPSBALL_TOKEN would cross the network in clear text"):
        connect(server.url())
    connect(server.url().replace("http", "https"))
    assert server.sockets == []


def test_https_checks_the_certificate(server, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    model = connect(server.url().replace("http", "https"))
    with pytest.raises(InputError, match="certificate verify failed"):
        model(torch.from_numpy(X))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert model(torch.from_numpy(X)).argmax(1).tolist() == Y.tolist()


ECHOES = {
    "400": lambda handler, echo: handler.reply(400, {"error": echo}),
    "401": lambda handler, echo: handler.reply(401, {"error": echo}),
    "500": lambda handler, echo: handler.reply(500, echo.encode()),
    "label": lambda handler, _: handler.answer(np.array([TOKEN] * len(handler.x))),
    "output": lambda handler, _: handler.answer({TOKEN: handler.x, "other": handler.x}),
    "status line": lambda handler, echo: (
        handler.wfile.write(f"{echo}\r\n\r\n".encode()) and handler.hang_up()
    ),
}


@pytest.mark.parametrize("echo", ECHOES)
def test_errors_quote_neither_the_token_nor_the_data(server, monkeypatch, echo):
    monkeypatch.setenv("EPSBALL_TOKEN", TOKEN)
    server.fault = lambda _, handler: ECHOES[echo](
        handler, f"{handler.headers['Authorization']} at {handler.path} sent {handler.x.tolist()}"
    )
    with pytest.raises((InputError, Incomplete)) as caught:
        square(connect(server.url() + "?key=" + "hunter" + "2"))
    shown = "".join(traceback.format_exception(caught.value))
    assert not [secret for secret in (TOKEN, "hunter2", "0.49") if secret in shown]


@pytest.mark.parametrize("login", [False, True])
def test_secrets_reach_the_server_and_nothing_else(server, tmp_path, monkeypatch, capsys, caplog, login):
    caplog.set_level(logging.DEBUG, "httpx")
    caplog.set_level(logging.DEBUG, "httpcore")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KEY", TOKEN + "\n")
    np.savez("data.npz", x=X.reshape(10, 16), y=Y)
    url = server.url().replace("//", "//me:hunter2@") + "?key=hunter2" if login else server.url()
    line = f"attack {url} data.npz --method square --eps 0.1 --queries 20 --rate 1e6"
    with pytest.raises(SystemExit, match="0"):
        main([*line.split(), *([] if login else ["--token-env", "KEY"])])
    sent = {each["headers"]["Authorization"] for each in server.seen}
    assert sent == {"Basic bWU6aHVudGVyMg==" if login else f"Bearer {TOKEN}"}
    shown = capsys.readouterr()
    assert shown.err.startswith(f"Sending at most 200 queries to {server.url()}")
    files = b"".join(path.read_bytes() for path in Path("epsball-out").glob("*.*"))
    everything = files.decode("latin-1") + shown.out + shown.err + caplog.text
    assert not [secret for secret in (TOKEN, "hunter2", "bWU6aHVudGVyMg") if secret in everything]
