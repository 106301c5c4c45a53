"""A table's original rows as plain arrays, for `save` and `load`."""

import json
from contextlib import suppress
from typing import Any

import numpy as np

from epsball.core.table import Records, Table


def texts(records: Records) -> np.ndarray:
    """The original rows as a file spells them."""
    if records.text is not None:
        return records.text.to_numpy(object, copy=True)
    return np.where(records.frame.notna(), records.frame.astype(str).to_numpy(object), "")


def packed(records: Records) -> dict[str, np.ndarray]:
    rest = {
        "text": texts(records).tolist(),
        "types": list(map(str, records.frame.dtypes)),
        "array": records.from_array,
    }
    return {"cells": records.cells, "records": np.frombuffer(json.dumps(rest).encode(), np.uint8)}


def unpacked(arrays: dict[str, np.ndarray], described: dict[str, Any]) -> Records:
    import pandas as pd

    table, cells, rest = Table.from_json(described), arrays["cells"], json.loads(arrays["records"].tobytes())
    text = pd.DataFrame(rest["text"], columns=table.names)
    frame, read = text.copy(), table.frame(cells)
    for name, kind in zip(table.names, rest["types"], strict=True):
        if name in read:
            frame[name] = read[name]
        elif kind.startswith(("int", "uint", "float")):
            with suppress(ValueError):  # one that marks missing cells in its own way stays text
                frame[name] = pd.to_numeric(text[name]).astype(kind)
    return Records(table, cells, frame, text, rest["array"])
