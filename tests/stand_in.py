"""A model server on 127.0.0.1 that speaks all three protocols, counts rows, and fails on request."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

PATHS = {"v2": "/v2/models/m", "tf": "/v1/models/m", "mlflow": "/invocations"}


def brightness(x):
    """Probabilities of two classes; the second wins where the mean is above a half."""
    p = 1 / (1 + np.exp(-20 * (x.reshape(len(x), -1).mean(1) - 0.5)))
    return np.stack([1 - p, p], 1)


class StandIn(ThreadingHTTPServer):
    """`fault(number, handler)` sees each request for inference, counted from 1, and is true if it replied."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.predict = brightness  # gives an array, or for v2 a dict of them
        self.fault = lambda number, handler: False
        self.pages = {}  # the replies to GET, by path
        self.version = "1"
        self.seen, self.gets, self.sockets = [], [], []  # a handler's snapshot for each POST
        self.lock, self.ended = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, protocol="v2"):
        return f"http://127.0.0.1:{self.server_port}{PATHS[protocol]}"

    @property
    def rows(self):
        return sum(len(each["x"]) for each in self.seen)

    def declare(self, shape, datatype="FP32", outputs=()):
        inputs = [{"name": "pixels", "datatype": datatype, "shape": shape}]
        self.pages[PATHS["v2"]] = {"inputs": inputs, "outputs": [{"name": name} for name in outputs]}

    def stop(self):
        self.ended.set()
        self.shutdown()
        self.server_close()
        for each in self.sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, client_address):
        """The client hangs up on purpose in many tests."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.sockets.append(self.connection)

    def log_message(self, *_):
        pass

    def reply(self, status, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)
        return True

    def hang_up(self):
        self.close_connection = True
        return True

    def do_GET(self):
        self.server.gets.append(self.path)
        page = self.server.pages.get(self.path.partition("?")[0])
        self.reply(404 if page is None else 200, page or {"error": "no such page"})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        head = int(self.headers.get("Inference-Header-Content-Length", len(body)))
        self.message = json.loads(body[:head])
        self.x = self.rows_of(self.message, body[head:])
        with self.server.lock:
            self.server.seen.append(
                {"x": self.x, "message": self.message, "path": self.path, "headers": self.headers}
            )
            number = len(self.server.seen)
        if not self.server.fault(number, self):
            try:
                outputs = self.server.predict(self.x)
            except ValueError as error:
                self.reply(400, {"error": str(error)})
            else:
                self.answer(outputs)

    def rows_of(self, message, raw):
        if "/v2/" not in self.path:
            table = message.get("dataframe_split", {}).get("data")
            return np.array(message.get("instances") or message.get("inputs") or table)
        tensors = [
            np.reshape(
                np.frombuffer(raw, each["datatype"].lower().replace("fp", "float")) if raw else each["data"],
                each["shape"],
            )
            for each in message["inputs"]
        ]
        return tensors[0] if len(tensors) == 1 else np.column_stack(tensors)

    def answer(self, outputs):
        if "/v2/" not in self.path:
            return self.reply(
                200, {"predictions": outputs.tolist() if hasattr(outputs, "tolist") else outputs}
            )
        named = outputs if isinstance(outputs, dict) else {"out": outputs}
        tensors = [
            {"name": name, "shape": values.shape, "data": values.ravel().tolist()}
            for name, values in named.items()
        ]
        return self.reply(200, {"model_version": self.server.version, "outputs": tensors})
