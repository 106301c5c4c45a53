"""Reading a .pt2 archive. torch's loader unpickles and evaluates parts of it, so those are checked first."""

import inspect
import json
import os
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from epsball.models.wording import check_trusted, explaining

# Guards are Python source from the archive.
UNGUARDED = (
    {"check_guards": False}
    if "check_guards" in inspect.signature(torch.export.ExportedProgram.module).parameters
    else {}
)
NAME = re.compile(r"[\w.\-]*")  # names are written into Python source
SIZE = re.compile(  # as SymPy writes a dynamic size
    r"(?:(?:Symbol|Integer|Add|Mul|Pow|Mod|PythonMod|FloorDiv|CleanDiv|Max|Min|Rational|And|Or|Not|Equality"
    r"|Unequality|(?:Strict)?(?:Less|Greater)Than)\(|'[a-z]\d+'|[a-z]+=(?:True|False)|[su]\d+|[-+*/\d, ()])*+"
)
OPERATOR = re.compile(
    r"torch\.(?:ops(?:\.(?!__)\w+|\.__[a-z]+__(?=\.)){2,3}|sym_\w+)|(?:_operator|math)\.[a-z]\w*"
)


def read_program(path: Path, trust: bool) -> Any:
    or_else = "" if trust else "; if it holds pickled objects that you trust, add --trust"
    mend = f"Write it with torch.export.save, under this version of torch{or_else}."
    with explaining(f"Cannot load {path}", mend):
        if not trust and (risk := next(_risks(path), None)):
            check_trusted(f"{path} holds {risk}", trust)
        tensors_only = {} if trust else {"TORCH_FORCE_WEIGHTS_ONLY_LOAD": "1"}
        with patch.dict(os.environ, tensors_only), warnings.catch_warnings(action="ignore"):
            return torch.export.load(path)


def _risks(path: Path) -> Iterator[str]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.lower()
            if "aotinductor" in name:
                yield "compiled code"
            elif name.endswith(".json") and name.split("/")[1:2] != ["extra"]:
                yield from _described(json.loads(archive.read(member)))


def _described(part: Any) -> Iterator[str]:
    if isinstance(part, dict):
        if part.get("use_pickle") or not part.get("path_name", "tensor_").startswith(("weight_", "tensor_")):
            yield "pickled objects"
        if any(key.endswith("name") and not NAME.fullmatch(str(value)) for key, value in part.items()):
            yield "an unusual name"
        if not SIZE.fullmatch(part.get("expr_str", "")):
            yield "an unusual expression for a size"
        if "inputs" in part and not OPERATOR.fullmatch(target := part.get("target", "math.floor")):
            yield f"a call of {target[:60]}"
        part = list(part.values())
    for each in part if isinstance(part, list) else ():
        yield from _described(each)
