"""The GPU, through CuPy: whether there is one, its memory, and its kernels."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any, Literal, get_args

from funkrec.core.checks import check_choice, import_extra

Device = Literal["cpu", "cuda"]

WARP = 32
BLOCK = 128  # threads


def check_device(device: object) -> None:
    check_choice("device", device, get_args(Device))


def require_cupy() -> Any:
    """CuPy, if it can reach a device."""
    cupy = import_extra("cupy", "gpu")
    try:
        cupy.cuda.runtime.memGetInfo()
    except RuntimeError as error:
        raise ValueError(f'device="cuda" needs an NVIDIA GPU and its driver: {error}') from error
    return cupy


def free_memory() -> int:
    cupy = require_cupy()
    return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()


def check_gpu_memory(what: str, size: float) -> None:
    if size > (free := free_memory()):
        raise MemoryError(
            f"{what} would take {size / 2**30:,.2f} GiB on the GPU, "
            f"which has {free / 2**30:,.2f} GiB free"
        )


def source_of(name: str, **constants: int) -> str:
    """A file of `kernels/cuda`, below the constants that it leaves to its caller."""
    lines = [f"constexpr int {key} = {value};\n" for key, value in constants.items()]
    return "".join(lines) + (files("funkrec.kernels") / "cuda" / f"{name}.cu").read_text("utf-8")


def compile_kernels(name: str, **constants: int) -> Callable[..., None]:
    """Returns `launch(kernel, threads, *arguments)`. CuPy keeps what it has compiled on disk."""
    module = require_cupy().RawModule(code=source_of(name, **constants))
    kernel_named = cache(module.get_function)

    def launch(kernel: str, threads: int, *arguments: Any) -> None:
        if threads:
            kernel_named(kernel)((-(-threads // BLOCK),), (BLOCK,), arguments)

    return launch
