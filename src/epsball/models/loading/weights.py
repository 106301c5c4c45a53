"""Checkpoints: reading one without running its code, and putting it into a module."""

import argparse
import os
import pickle
import re
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path, PosixPath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from epsball.core.errors import InputError
from epsball.models.wording import cause, some

# What DataParallel, DistributedDataParallel and torch.compile add to names.
WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+|(?<=\.)_orig_mod\.")
NOT_WEIGHTS = re.compile(r"optim|schedul|scaler|rng|random|callback|loops|metric", re.IGNORECASE)
# BatchNorm's counter plays no part in a prediction, and older checkpoints lack it.
COUNTER = "num_batches_tracked"


@dataclass(frozen=True)
class Weights:
    name: str
    tensors: dict[str, Tensor]

    def matched(self, wanted: Mapping[str, Any]) -> dict[str, Tensor]:
        """The tensors under a module's names, without the prefix (`model.`) that a trainer gave them."""
        own = {WRAPPERS.sub("", name): name for name in wanted}
        found = {WRAPPERS.sub("", name): tensor for name, tensor in self.tensors.items()}
        needed = [name for name in own if not name.endswith(COUNTER)]
        if needed and not all(name in found for name in needed):
            prefixes = [name.removesuffix(needed[0]) for name in found if name.endswith("." + needed[0])]
            whole = [prefix for prefix in prefixes if all(prefix + name in found for name in needed)]
            if len(whole) > 1:
                raise _ambiguous(self.name, [prefix.rstrip(".") for prefix in whole])
            if whole:
                found = _under(found, whole[0])
        return {own.get(name, name): tensor for name, tensor in found.items()}

    def load_into(self, module: nn.Module) -> None:
        wanted = module.state_dict()
        found = self.matched(wanted)
        self.refuse(
            missing=[name for name in wanted if name not in found and not name.endswith(COUNTER)],
            extra=[name for name in found if name not in wanted and not name.endswith(COUNTER)],
            misshapen=[
                f"{name} is {list(found[name].shape)}, not {list(tensor.shape)}"
                for name, tensor in wanted.items()
                if name in found
                and isinstance(tensor, Tensor)
                and not nn.parameter.is_lazy(tensor)
                and found[name].shape != tensor.shape
            ],
        )
        module.load_state_dict(found, strict=False)

    def refuse(self, missing: list[str], extra: list[str], misshapen: list[str]) -> None:
        faults = {"it lacks": missing, "the model has no place for": extra, "shapes differ:": misshapen}
        if said := [f"{fault} {some(names, 3)}" for fault, names in faults.items() if names]:
            raise InputError(
                f"{self.name} does not fit the model: {'; '.join(said)}. "
                "Name the architecture that these weights were trained in, or give other --weights."
            )


def read_weights(given: Any, key: str | None) -> Weights:
    """One state dict from a file or a mapping. `key` picks it from a training checkpoint."""
    if isinstance(given, str | os.PathLike):
        name, content = os.fspath(given), _read_file(Path(given).expanduser())
    else:
        name, content = "The checkpoint", given
    if not isinstance(content, Mapping):
        raise InputError(
            f"{name} holds a {type(content).__name__}, not named weights. Give a safetensors file, or one "
            "written by torch.save(model.state_dict(), path)."
        )
    choices = _state_dicts(content)
    if key is not None:
        inside = {path: tensors for path, tensors in choices.items() if f"{path}.".startswith(f"{key}.")}
        # The key may also end in a prefix of the tensors' own names, as `state_dict.ema` does.
        flat = {f"{path}.{n}".lstrip("."): t for path, each in choices.items() for n, t in each.items()}
        if not inside and (tensors := _under(flat, key + ".") or _under(flat, f"state_dict.{key}.")):
            inside = {key: tensors}
        if not inside:
            keys = [path for path in choices if path] or dict.fromkeys(n.split(".")[0] for n in flat)
            raise InputError(f"{name} has no weights under --weights-key {key}. Its keys: {some(keys, 12)}.")
        choices = inside
    choices = {path: each for path, each in choices.items() if not NOT_WEIGHTS.search(path)} or choices
    if not choices:
        raise InputError(f"{name} holds no weights, only: {some(content, 12)}. Give other --weights.")
    if len(choices) > 1:
        raise _ambiguous(name, list(choices))
    return Weights(name, next(iter(choices.values())))


def _under(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _ambiguous(name: str, keys: list[str]) -> InputError:
    return InputError(f"{name} holds several sets of weights: {some(keys, 12)}. Pick one with --weights-key.")


def _state_dicts(content: Mapping[Any, Any], path: str = "") -> dict[str, dict[str, Tensor]]:
    """Every mapping of tensors in a checkpoint, by its dotted path."""
    found: dict[str, dict[str, Tensor]] = {}
    for key, value in content.items():
        if isinstance(key, str) and isinstance(value, Mapping):
            found |= _state_dicts(value, f"{path}.{key}".lstrip("."))
    tensors = {str(key): value for key, value in content.items() if isinstance(value, Tensor)}
    # Tensors beside a state dict are notes, such as the last loss.
    if any(tensor.dim() for tensor in tensors.values()) and all(map(NOT_WEIGHTS.search, found)):
        found[path] = tensors
    return found


def _read_file(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Give --weights the path of a checkpoint file.")
    try:
        if path.suffix.lower() == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        with _plain_values_allowed():
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        blocked = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL (\S+)", str(error))
        fault = f"it holds a pickled {blocked[1]}, and unpickling can run code" if blocked else cause(error)
        if not blocked and "weights_only" in fault:  # torch's advice here is to unpickle it anyway
            fault = "it is damaged, or is not a checkpoint of plain tensors"
        raise InputError(
            f"Cannot read weights from {path}: {fault}. Save the weights alone, with "
            "torch.save(model.state_dict(), path) or as safetensors."
        ) from error


def _plain_values_allowed() -> Any:
    """Let through the inert values that trainers save beside weights: settings, paths and NumPy metrics."""
    if not hasattr(torch.serialization, "safe_globals"):
        return nullcontext()
    rebuilders: list[Any] = [value.__reduce__()[0] for value in (np.float64(0), np.zeros(1))]
    dtypes = [type(np.dtype(code)) for code in "?bBhiIlLqefd"]
    plain = [argparse.Namespace, PosixPath, np.dtype, np.ndarray, *rebuilders, *dtypes]
    # Leaving the context removes what it added, so keep clear of what the user has allowed already.
    allowed = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([each for each in plain if each not in allowed])
