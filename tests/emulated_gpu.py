"""Runs sinobench's command line with `--device emulated`, which computes on the CPU.

As on a real GPU, its tensors cannot mix with the CPU's or become NumPy arrays. As on Apple's, it
has no float64 and only one sparse layout. Registering it cannot be undone, so run this as a script.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("emulated")
torch.emulated.get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
aten, DEVICE = torch.ops.aten, torch.device("emulated", 0)
TAKE_CPU_TENSORS = aten.copy_, aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_


class OnDevice(torch.Tensor):
    def __new__(cls, values):
        if values.dtype in (torch.float64, torch.complex128):
            raise TypeError("this device has no float64")
        if values.layout not in (torch.strided, torch.sparse_coo):
            raise TypeError(f"this device has no {values.layout}")
        strides = None if values.is_sparse else values.stride()
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, strides, dtype=values.dtype, device=DEVICE
        )
        tensor.on_cpu = values
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return compute(operation, arguments, options or {})

    def tolist(self):
        return self.on_cpu.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("a tensor on the device must go to the CPU before it goes to NumPy")
        return self.on_cpu.numpy(force=True)

    def __format__(self, specification):
        return format(self.on_cpu, specification)


def unwrapped(value):
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return value.on_cpu if isinstance(value, OnDevice) else value


def compute(operation, arguments, options):
    if operation is aten._conj.default:  # it only sets a flag, which is not read at this level
        operation = aten._conj_physical.default
    tensors = [each for each in tree_leaves((arguments, options)) if torch.is_tensor(each)]
    here, target = any(isinstance(each, OnDevice) for each in tensors), options.get("device")
    stays = target.type == DEVICE.type if target else here
    if not (here or stays):
        return operation(*arguments, **options)
    strangers = [each for each in tensors if each.ndim and not isinstance(each, OnDevice)]
    if here and strangers:
        indexes_the_cpu = operation is not aten.copy_.default and strangers[0] is tensors[0]
        if indexes_the_cpu or operation.overloadpacket not in TAKE_CPU_TENSORS:
            raise RuntimeError(f"{operation} got tensors of both the device and the CPU")
    result = operation(*tree_map(unwrapped, arguments), **tree_map(unwrapped, options))
    given = {id(unwrapped(each)): each for each in tensors if operation._schema.is_mutable}

    def wrapped(value):
        if id(value) in given:
            return given[id(value)]
        return OnDevice(value) if stays and torch.is_tensor(value) else value

    return tree_map(wrapped, result)


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        return compute(operation, arguments, options or {})


# torch.tensor(..., device=) bypasses the mode, and calls these two.
@torch.library.impl("aten::empty_strided", "privateuseone")
def empty_strided(size, stride, dtype=None, **_):
    return OnDevice(torch.empty_strided(size, stride, dtype=dtype))


@torch.library.impl("aten::_copy_from", "privateuseone")
def copy_from(source, target, non_blocking=False):
    unwrapped(target).copy_(unwrapped(source))
    return target


if __name__ == "__main__":
    from sinobench.cli import main

    torch.__future__.set_overwrite_module_params_on_conversion(True)
    with Factories():
        main()
