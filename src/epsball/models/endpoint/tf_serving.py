"""TensorFlow Serving's REST form, which is also KServe's first protocol."""

import re
from typing import Any

import numpy as np

from epsball.core.errors import InputError
from epsball.models.endpoint.answers import column
from epsball.models.endpoint.protocol import Protocol, packed
from epsball.models.endpoint.signature import Port, number_type
from epsball.models.endpoint.transport import Request, Transport
from epsball.models.wording import some


class TensorFlowServing(Protocol):
    pattern = re.compile(r"(?P<model>.*/v1/models/[^/:]+(/(versions|labels)/[^/:]+)?)(:predict)?")
    example = "/v1/models/NAME"

    async def describe(self, transport: Transport) -> None:
        found = await transport.look_up(f"{self.path}/metadata")
        inputs = found["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]
        if len(inputs) > 1:  # they come in no order, so a row could not be shared out among them
            raise InputError(
                f"The server takes several inputs ({some(inputs)}). Serve a model that takes one."
            )
        for name, each in inputs.items():
            shape = tuple(int(axis["size"]) for axis in each["tensor_shape"].get("dim", ()))
            self.inputs = [Port(name, number_type(each["dtype"]), shape)]

    def request(self, tensors: dict[str, np.ndarray]) -> Request:
        (rows,) = tensors.values()
        return Request(f"{self.path}:predict", packed({"instances": rows}))

    def values(self, reply: Any) -> Any:
        return column(reply["predictions"], self.output)
