"""A device that computes on the CPU but is as strict as a GPU: its tensors mix with no others.

It goes by the name of torch's meta device, the only other one that every build has.
"""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

DEVICE = torch.device("meta")
aten, RealGenerator = torch.ops.aten, torch.Generator
INDEXING = (aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_)  # indices may be on the CPU
TRANSFERS = (aten._to_copy, aten.copy_)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return run(function, args, kwargs or {})

    def tolist(self):
        return self.held.tolist()


class Generator(RealGenerator):
    def __new__(cls, device="cpu"):
        generator = RealGenerator.__new__(cls)
        generator.place = torch.device(device)
        return generator

    device = property(lambda self: self.place)


def run(function, args, kwargs):
    kind = function.overloadpacket
    checked = (args[0], *args[2:]) if kind in INDEXING else pytree.tree_leaves((args, kwargs))
    tensors = [each for each in pytree.tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    remote = any(isinstance(each, Remote) for each in tensors)
    if remote and kind not in TRANSFERS and any(is_local(each) and each.ndim for each in checked):
        raise RuntimeError(f"{function} got tensors on two devices")
    if kwargs.get("device") is not None:
        remote, kwargs = kwargs["device"].type == DEVICE.type, kwargs | {"device": torch.device("cpu")}
    given = {id(each.held): each for each in tensors if isinstance(each, Remote)}
    args, kwargs = pytree.tree_map_only(Remote, lambda each: each.held, (args, kwargs))
    result = function(*args, **kwargs)
    if not remote or (kind is aten.copy_ and id(result) not in given):
        return result
    return pytree.tree_map_only(
        torch.Tensor,
        lambda each: given[id(each)] if function._schema.is_mutable and id(each) in given else Remote(each),
        result,
    )


def is_local(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, Remote)


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        return run(function, args, kwargs or {})


class Literals(TorchFunctionMode):
    """Torch drops the values of a list that goes to the meta device, so it goes by way of the CPU."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor:
            function, args, kwargs = (
                torch.tensor,
                args[1:],
                {"device": args[0].device, "dtype": args[0].dtype} | kwargs,
            )
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") in (DEVICE, "meta"):
            return function(*args, **kwargs | {"device": None}).to(DEVICE)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(args[0], Remote):
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(
                torch.tensor(each) if isinstance(each, list | np.ndarray) else each for each in parts
            )
            args = (args[0], index, *args[2:])
        result = function(*args, **kwargs)
        if kwargs.get("generator") is not None and kwargs["generator"].device != result.device:
            raise RuntimeError(f"{function} got a generator on another device")
        return result


@contextmanager
def other_device():
    with patch("torch.Generator", Generator), Factories(), Literals():
        yield DEVICE
