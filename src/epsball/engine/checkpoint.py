"""Each finished block on disk, so that a run that is killed can go on. Nothing in it is pickled."""

import json
import os
import zipfile
from collections.abc import Callable
from dataclasses import asdict, fields
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
import xxhash

from epsball.core.errors import InputError
from epsball.core.model import Model
from epsball.core.options import Options
from epsball.core.result import Finding, MoveRecord, Samples
from epsball.core.source import Batch, Source
from epsball.data.masks import read_mask
from epsball.engine.closing.block import Closed, as_array
from epsball.engine.opening.intake import blocks, stated_bounds
from epsball.models.wording import cause, some

HEADER, FINISHED = "run.json", "finished"
NO_MATTER = ("progress", "checkpoint", "resume", "batch_size", "low_accuracy")  # options that may change


class Standing(NamedTuple):
    """A job's totals after a block."""

    seconds: float
    forward: int
    backward: int
    findings: list[Finding]
    moves: list[MoveRecord]


def hashed(*values: Any) -> str:
    digest = xxhash.xxh3_128()
    for value in values:
        array = as_array(value.detach()) if isinstance(value, torch.Tensor) else value
        array = array.tolist() if isinstance(array, np.ndarray) and array.dtype == object else array
        digest.update(array.tobytes() if isinstance(array, np.ndarray) else repr(array).encode())
    return digest.hexdigest()


def data_hash(source: Source) -> str:
    """Image files and streams are too dear to read ahead, so their contents are compared block by block."""
    if source.size is None or source.files is not None:
        return hashed(source.size, source.files)
    table = source.records and source.records.table.columns
    return hashed(table, *(hashed(each.x, each.y, each.rows) for each in blocks(source)))


class Checkpoint:
    """`identity` has the keys `model`, `data` and `settings`, all plain JSON."""

    def __init__(self, folder: Path, resume: bool, identity: dict[str, Any]) -> None:
        self.folder, self.identity = folder, json.loads(json.dumps(identity, default=str))
        self.earlier = self._read(HEADER, json.load) if resume and (folder / HEADER).exists() else None
        if not resume and (folder / FINISHED).exists():
            discard(folder)
        if self.earlier is None and has_blocks(folder):
            raise InputError(
                f"{folder} holds an unfinished run. Add --resume to go on with it. To "
                "start again, delete that "
                "folder or choose another."
            )
        if self.earlier is not None:
            before, now = self.earlier["settings"], self.identity["settings"]
            if differing := [
                f"{key} was {before.get(key)}, and is {now.get(key)}"
                for key in before | now
                if before.get(key) != now.get(key)
            ]:
                raise self.refusal(f"the settings have changed ({some(differing, 3)})")
            for part in ("model", "data"):
                if self.earlier[part] != self.identity[part]:
                    raise self.refusal(f"the {part} has changed")

    @classmethod
    def of(cls, model: Model, source: Source, options: Options, question: dict[str, Any]) -> Checkpoint:
        settings = {key: value for key, value in vars(options).items() if key not in NO_MATTER}
        settings["mask"] = None if options.mask is None else read_mask(options.mask, model.card, source)
        settings |= {
            key: hashed(settings[key])
            for key in ("mask", "target")
            if not isinstance(settings[key], str | int | None)
        }
        settings |= question | {"bounds": stated_bounds(options.bounds), "epsball": version("epsball")}
        settings |= {"constraints": source.records and source.records.table.constraints, "only": source.only}
        settings |= vars(model.card.preprocessing) | {"threshold": model.card.threshold}
        identity = {
            "model": [model.digest(), model.card.classes],
            "data": data_hash(source),
            "settings": settings,
        }
        return cls(Path(options.checkpoint).expanduser(), options.resume, identity)

    def refusal(self, why: str) -> InputError:
        return InputError(
            f"Cannot resume: {why}. Go back to what the run began with, or delete "
            f"{self.folder} to start again."
        )

    def begin(self, answers: np.ndarray | None, first: Batch) -> None:
        """`answers`, to the first inputs, tell models apart whose weights cannot be seen."""
        state = {
            "answers": None if answers is None else answers.tolist(),
            "first": hashed(first.x, first.y, first.rows),
        }
        if self.earlier is None:
            self._write(HEADER, lambda file: file.write(json.dumps(self.identity | state).encode()))
            return
        if state["first"] != self.earlier["first"]:
            raise self.refusal("the data has changed")
        before = self.earlier["answers"]
        if (before is None) != (answers is None) or (
            answers is not None and not same_scores(np.array(before), answers)
        ):
            raise self.refusal("the model has changed")

    def save(self, number: int, batch: Batch, closed: Closed, standing: Standing) -> None:
        rest = [*standing[:3], list(map(asdict, standing.findings)), list(map(asdict, standing.moves))]
        arrays: dict[str, Any] = {
            **vars(closed.samples),
            "examples": as_array(closed.examples),
            "trace": closed.trace,
            "data": hashed(batch.x, batch.y, batch.rows),
            "standing": json.dumps(rest),
        }
        self._write(f"block-{number}.npz", lambda file: np.savez(file, **arrays))

    def finish(self) -> None:
        """The blocks stay, in case the result is never saved, but a new run may now replace them."""
        (self.folder / FINISHED).touch()

    def recall(self, number: int, batch: Batch) -> tuple[Closed, Standing] | None:
        if self.earlier is None or not (self.folder / f"block-{number}.npz").exists():
            return None
        arrays = self._read(f"block-{number}.npz", lambda file: dict(np.load(file)))
        if arrays["data"] != hashed(batch.x, batch.y, batch.rows):
            raise self.refusal("the data has changed")
        examples = torch.from_numpy(arrays["examples"]).to(batch.x.device)
        examples = examples.to(batch.x.dtype) if batch.x.is_floating_point() else examples
        samples = Samples(*(arrays[each.name] for each in fields(Samples)))
        seconds, forward, backward, findings, moves = json.loads(str(arrays["standing"]))
        standing = Standing(
            seconds,
            forward,
            backward,
            [Finding(**each) for each in findings],
            [MoveRecord(**each) for each in moves],
        )
        return Closed(examples, samples, arrays["trace"]), standing

    def _read(self, name: str, read: Callable[[IO[bytes]], Any]) -> Any:
        try:
            with (self.folder / name).open("rb") as file:
                return read(file)
        except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
            raise self.refusal(f"{name} is damaged ({cause(error)})") from error

    def _write(self, name: str, write: Callable[[IO[bytes]], object]) -> None:
        """Whole or not at all, even if the machine goes down."""
        partial = self.folder / f"{name}.part"
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.folder / name)
        except OSError as error:
            raise InputError(f"Cannot save the run's progress in {self.folder}: {error.strerror}.") from error


def same_scores(before: np.ndarray, now: np.ndarray) -> bool:
    return before.shape == now.shape and np.allclose(before, now, rtol=5e-3, atol=5e-3, equal_nan=True)


def has_blocks(folder: Path) -> bool:
    return any(folder.glob("block-*.npz"))


def discard(folder: Path) -> None:
    """Remove a checkpoint's own files, and the folder if that empties it."""
    for pattern in ("block-*.npz", "block-*.npz.part", HEADER, f"{HEADER}.part", FINISHED):
        for path in folder.glob(pattern):
            path.unlink()
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
