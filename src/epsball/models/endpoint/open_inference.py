"""The Open Inference Protocol, as spoken by KServe, Triton and MLServer."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from epsball.models.endpoint.answers import choose
from epsball.models.endpoint.faults import Refused
from epsball.models.endpoint.protocol import Protocol, packed
from epsball.models.endpoint.signature import Port, number_type
from epsball.models.endpoint.transport import Request, Transport

PROBABILITIES = "predict_proba"


class OpenInference(Protocol):
    pattern = re.compile(r"(?P<model>.*/v2/models/[^/]+(/versions/[^/]+)?)(/infer)?")
    example = "/v2/models/NAME"
    binary = False
    asked: str | None = None  # the output that requests name

    async def describe(self, transport: Transport) -> None:
        self.asked = self.output
        model = await _optional(transport, self.path)
        server = await _optional(transport, self.path[: self.path.rindex("/models/")])
        extensions = server.get("extensions") or ()
        self.binary = "binary_tensor_data" in extensions
        self.inputs = [
            Port(each["name"], number_type(each["datatype"]), tuple(map(int, each.get("shape") or ())))
            for each in model.get("inputs") or ()
        ]
        if self.output is None and model.get("outputs"):
            self.asked = choose([each["name"] for each in model["outputs"]], None)
        elif self.output is None and server.get("name") == "mlserver":
            self.asked = PROBABILITIES  # its runtimes give only labels unless they are asked for this
        if "model_configuration" in extensions:  # Triton's metadata hides its largest batch behind a -1
            config = await _optional(transport, f"{self.path}/config")
            self.most_rows = max(0, int(config.get("max_batch_size", 0))) or None

    def request(self, tensors: dict[str, np.ndarray]) -> Request:
        inputs = [
            {"name": name, "shape": values.shape, "datatype": _datatype(values.dtype)}
            | (
                {"parameters": {"binary_data_size": values.nbytes}}
                if self.binary
                else {"data": values.ravel()}
            )
            for name, values in tensors.items()
        ]
        head = packed({"inputs": inputs} | ({"outputs": [{"name": self.asked}]} if self.asked else {}))
        if not self.binary:
            return Request(f"{self.path}/infer", head)
        raw = [values.astype(values.dtype.newbyteorder("<")).tobytes() for values in tensors.values()]
        headers = (
            ("Content-Type", "application/octet-stream"),
            ("Inference-Header-Content-Length", str(len(head))),
        )
        return Request(f"{self.path}/infer", b"".join([head, *raw]), headers)

    def values(self, reply: Any) -> Any:
        outputs = {each["name"]: each for each in reply["outputs"]}
        output = outputs[self.asked if self.asked in outputs else choose(outputs, self.output)]
        return np.array(output["data"], object).reshape(output["shape"])

    def version(self, reply: Any) -> Any:
        return reply.get("model_version")

    def learn(self, complaint: str) -> bool:
        # A traceback can name the method when it was the rows that were wrong.
        named = self.asked == PROBABILITIES and PROBABILITIES in complaint and "Traceback" not in complaint
        if guessed_wrong := named and self.output is None:
            self.asked = None
        return guessed_wrong


async def _optional(transport: Transport, path: str) -> Any:
    """A gateway may pass on nothing but inference. If the address is wrong, the first query shows it."""
    with suppress(Refused):
        return await transport.look_up(path) or {}
    return {}


def _datatype(dtype: np.dtype) -> str:
    return dtype.name.replace("float", "fp").upper()
