"""An extracted copy as a .pt2 file, which also tells of the target's classes, preprocessing and columns."""

import copy
import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.core.model import Card, Model, Preprocessing, Twin
from epsball.core.table import Table
from epsball.models.frames import TableReader
from epsball.models.pt2 import ExportedModel
from epsball.models.text import class_text
from epsball.models.wording import cause

NOTE = "epsball.json"
MOST_BYTES = 2**26
FILE_READING = ("resize", "crop", "interpolation", "channels", "floor_crop")  # the copy has learned the rest


def described(card: Card, table: Table | None) -> dict[str, Any]:
    columns = table and [{"name": each.name, "categories": each.categories} for each in table.columns]
    reading = {name: getattr(card.preprocessing, name) for name in FILE_READING}
    named = bool(table and table.header)
    return {
        "classes": card.classes,
        "ids": card.class_ids,
        "reading": reading,
        "columns": columns,
        "named": named,
    }


def exported(module: nn.Module, shape: tuple[int, ...]) -> torch.export.ExportedProgram:
    example = torch.zeros(2, *shape, device=next(module.parameters()).device)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.export.export(
                module, (example,), dynamic_shapes=[{0: torch.export.Dim("rows", max=2**15)}]
            )
    except Exception as error:
        raise InputError(
            f"torch.export cannot trace the architecture ({cause(error)}), so the copy could not be saved. "
            "Give one whose steps do not depend on the data."
        ) from error


def archive(module: nn.Module, shape: tuple[int, ...], note: dict[str, Any]) -> bytes:
    """On the CPU, so that the file opens on any machine."""
    module = copy.deepcopy(module).cpu()
    for weight in module.parameters():  # torch warns of any that are stored channels last
        weight.data = weight.data.clone(memory_format=torch.contiguous_format)
    file, program = io.BytesIO(), exported(module, shape)
    torch.export.save(program, file, extra_files={NOTE: json.dumps(note, default=str)})
    return file.getvalue()


def open_exported(path: Path, card: Card, device: torch.device | None, trust: bool) -> Model:
    """Any .pt2 file. What `card` already says comes before the file's own note."""
    model = ExportedModel(path, card, device, trust)
    with zipfile.ZipFile(path) as file:
        entry = next((each for each in file.infolist() if each.filename.endswith(f"/{NOTE}")), None)
        if entry is None or entry.file_size > MOST_BYTES:
            return model
        try:
            return with_note(model, json.loads(file.read(entry)))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is damaged ({cause(error)}). Copy it again.") from error


def with_note(model: Model, note: dict[str, Any]) -> Model:
    card, unset = model.card, asdict(Preprocessing())
    reading: dict[str, Any] = {
        name: tuple(value) if isinstance(value := note["reading"][name], list) else value
        for name in FILE_READING
        if getattr(card.preprocessing, name) == unset[name]
    }
    classes, ids = (tuple(map(str, note[key])) if note[key] else None for key in ("classes", "ids"))
    model.card = replace(
        card,
        classes=card.classes or classes,
        class_ids=card.class_ids or ids,
        preprocessing=replace(card.preprocessing, **reading),
    )
    return TableCopy(model, note["columns"], note["named"]) if note["columns"] else model


class TableCopy(TableReader):
    """Another file may list a column's categories in another order, so they are matched by name."""

    def __init__(self, inner: Model, columns: list[dict[str, Any]], named: bool) -> None:
        self.inner, self.kinds = inner, [each["categories"] for each in columns]
        self.card, self.device, self.access = inner.card, inner.device, inner.access
        self.names = [str(each["name"]) for each in columns] if named else None
        keys: Any = self.names or range(len(columns))
        self.categories = {key: kinds for key, kinds in zip(keys, self.kinds, strict=True) if kinds}

    def recoded(self, cells: Tensor) -> Tensor:
        cells = cells.to(torch.float32, copy=True)
        for at, (kinds, column) in enumerate(
            zip(self.kinds, self.table.columns if self.table else (), strict=False)
        ):
            if kinds:
                codes = {class_text(kind): code for code, kind in enumerate(kinds)}
                known = cells.new_tensor(
                    [codes.get(class_text(each), -1) for each in column.categories or ()] + [-1]
                )
                cells[:, at] = known[cells[:, at].detach().nan_to_num(-1).long()]
        return cells

    def __call__(self, x: Tensor) -> Tensor:
        return self.inner(self.recoded(x))

    def twins(self) -> Iterator[Twin]:
        for twin in self.inner.twins():
            yield twin._replace(call=lambda x, call=twin.call: call(self.recoded(x)))  # type: ignore[misc]

    def digest(self) -> str | None:
        return self.inner.digest()
