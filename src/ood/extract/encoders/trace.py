"""A digest of what a module computes: its operations, their order and their settings.

It holds no activation, so it is the same on every machine. It follows the code wherever that lives
(another file, a closure, a notebook cell), and ignores comments and the names of variables.
"""

import hashlib
import sys
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ood.digests import checksum

_PLAIN = (bool, int, float, complex, str, bytes, type(None), type(...), torch.dtype)
_READS_VALUES = ("__bool__", "__float__", "__int__", "item", "tolist")


class Trace(NamedTuple):
    digest: str
    operations: set[str]
    keeps_state: bool  # whether the module holds on to a tensor of the call


def trace(module: nn.Module, example: torch.Tensor) -> Trace:
    recorder = _Recorder(module, example)
    with torch.no_grad(), recorder:
        output = module(example)
    recorder.log.update(recorder.text(output).encode())
    del output
    kept = any(isinstance(name, int) for name in recorder.names.values())
    return Trace(recorder.log.hexdigest()[:16], recorder.operations, kept)


class _Recorder(TorchFunctionMode):
    def __init__(self, module: nn.Module, example: torch.Tensor) -> None:
        super().__init__()
        self.log, self.operations, self.made = hashlib.sha256(), set[str](), 0
        self.names: Any = WeakIdKeyDictionary()  # a text for given tensors, a number for made ones
        for name, tensor in module.state_dict(keep_vars=True).items():
            if isinstance(tensor, torch.Tensor):
                self.names[tensor] = name
        self.names[example] = "input"

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        line = name + self.text([args, kwargs or {}])
        result = func(*args, **(kwargs or {}))
        results = result if isinstance(result, tuple | list) else [result]
        tensors = [one for one in results if isinstance(one, torch.Tensor)]
        if name in _READS_VALUES:  # the caller may branch, and one example takes one branch
            code = sys._getframe(1).f_code
            line += self.text([code.co_code, code.co_names, code.co_consts])
        if tensors or name in (*_READS_VALUES, "__setitem__"):  # not questions about shapes
            self.log.update(line.encode())
            self.operations.add(name)
        for tensor in tensors:
            if tensor not in self.names:
                self.names[tensor], self.made = self.made, self.made + 1
        return result

    def text(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            if value not in self.names:  # a constant that is not among the weights
                self.names[value] = self.text(value.detach().double().numpy())
            return f"<{self.names[value]}>"
        if isinstance(value, np.ndarray | np.generic):
            return f"{value.shape}{checksum(value.tobytes())}"
        if isinstance(value, slice):
            value = ["slice", value.start, value.stop, value.step]
        if isinstance(value, dict):
            value = sorted(value.items())
        if isinstance(value, tuple | list):
            return f"({','.join(map(self.text, value))})"
        return repr(value) if isinstance(value, _PLAIN) else type(value).__name__
