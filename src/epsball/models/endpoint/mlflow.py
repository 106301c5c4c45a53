"""MLflow's scoring server. It has no metadata, but states its signature when it refuses a request."""

import re
from typing import Any

import numpy as np

from epsball.models.endpoint.answers import column
from epsball.models.endpoint.protocol import Protocol, packed
from epsball.models.endpoint.signature import Port, number_type
from epsball.models.endpoint.transport import Request

SCHEMA = re.compile(r"with schema '\[(.*?)\]'\. Error")
# Such as `'age': long (required)` or `Tensor('float32', (-1, 4))`. Names are written as by repr.
ENTRY = re.compile(
    r"""(?:^|, )(?:(?P<name>'[^']*'|"[^"]*"|\d+): )?"""
    r"(?:Tensor\('(?P<tensor>\w+)', \((?P<shape>[-\d, ]*)\)\)|(?P<column>\S+) \((?:required|optional)\))"
)


class MLflow(Protocol):
    pattern = re.compile(r"(?P<model>.*/invocations)")
    example = "/invocations"
    columns: list[str | int] | None = None  # where the signature is that of a table

    def request(self, tensors: dict[str, np.ndarray]) -> Request:
        if self.columns:
            rows = list(zip(*(values.tolist() for values in tensors.values()), strict=True))
            return Request(self.path, packed({"dataframe_split": {"columns": self.columns, "data": rows}}))
        return Request(
            self.path, packed({"inputs": tensors if len(tensors) > 1 else next(iter(tensors.values()))})
        )

    def values(self, reply: Any) -> Any:
        return column(reply["predictions"] if isinstance(reply, dict) else reply, self.output)

    def learn(self, complaint: str) -> bool:
        if self.inputs or not (schema := SCHEMA.search(complaint)):
            return False
        entries = list(ENTRY.finditer(schema[1]))
        given = [entry["name"] or str(place) for place, entry in enumerate(entries)]
        names = [int(name) if name.isdecimal() else name[1:-1] for name in given]
        for name, entry in zip(names, entries, strict=True):
            shape = tuple(map(int, re.findall(r"-?\d+", entry["shape"] or "-1")))
            self.inputs.append(Port(str(name), number_type(entry["tensor"] or entry["column"]), shape))
        self.columns = names if any(entry["column"] for entry in entries) else None
        return bool(entries)
