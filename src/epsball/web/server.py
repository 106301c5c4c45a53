"""Listening, on this machine alone unless there is a password."""

import socket
from collections.abc import Callable

import gradio as gr
import uvicorn
from fastapi import FastAPI

from epsball.core.errors import InputError
from epsball.report.parts.html import scoped_css
from epsball.web import controls
from epsball.web.guard import Guard, is_local
from epsball.web.page import Playground
from epsball.web.station import Station

PASSWORD = "EPSBALL_PASSWORD"
SHORTEST_PASSWORD = 8


def listen(host: str, port: int, password: str | None) -> socket.socket:
    if not is_local(host) and len(password or "") < SHORTEST_PASSWORD:
        raise InputError(
            f"On {host}, others could reach the page, so it needs a password. Put one of at least "
            f"{SHORTEST_PASSWORD} characters in the environment variable {PASSWORD}, or leave out --host."
        )
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --port.") from error


def server(stations: dict[str, Callable[[], Station]], password: str | None) -> uvicorn.Server:
    """Mounted and not launched, so that no setting in the environment can turn on sharing or analytics."""
    app = gr.mount_gradio_app(
        FastAPI(openapi_url=None),
        Playground(stations).blocks,
        "/",
        theme=controls.theme(),
        head=f"<style>{scoped_css()}{controls.asset('playground.css')}</style>",
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
        mcp_server=False,
        pwa=False,
        enable_monitoring=False,
    )
    settings = uvicorn.Config(
        Guard(app, password), log_level="warning", ws="none", timeout_graceful_shutdown=1
    )
    return uvicorn.Server(settings)
