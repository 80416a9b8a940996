"""The decorators and compiler options that all kernels share."""

import re
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, cast

import numba
from llvmlite import binding

from hdselect.kernels.numba_internals import LinkOnlyCompiler, enable_disk_cache

_KERNELS_DIRECTORY = Path(__file__).parent
_COMMON_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
INNER_OPTIONS = {**_COMMON_OPTIONS, "_nrt": False, "pipeline_class": LinkOnlyCompiler}
_ORDERED_FASTMATH_FLAGS = {"contract", "nsz"}  # Infinities and NaN keep their meaning.
_REASSOCIATING_FASTMATH_FLAGS = {*_ORDERED_FASTMATH_FLAGS, "reassoc", "arcp"}


@cache
def _compute_cache_key(subpackage: str) -> str:
    """Return the processor's name and a checksum of all the source that the kernels of `subpackage` can call.

    The nodes of a cluster share one home directory, and Numba does not detect a change to a callee in another file.
    """
    directories = {_KERNELS_DIRECTORY, _KERNELS_DIRECTORY / "vectors", _KERNELS_DIRECTORY / subpackage}
    paths = sorted(path for directory in directories for path in directory.glob("*.py"))
    processor = re.sub(r"\W", "_", numba.config.CPU_NAME or binding.get_host_cpu_name())
    return f"{processor}_{zlib.crc32(b''.join(path.read_bytes() for path in paths)):08x}"


def _raise_jit_disabled(*_: Any, **__: Any) -> NoReturn:
    """Raise `ImportError`, as a missing extension module would. Python cannot run the kernels' LLVM intrinsics."""
    raise ImportError("hdselect's solvers run only as compiled code. Unset NUMBA_DISABLE_JIT to fit a model.")


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an entry point that Python calls: on first use, without the GIL, and cached on disk.

    Its floating-point sums may be reassociated, so that plain loops vectorise.
    """
    if numba.config.DISABLE_JIT:
        return cast(Function, _raise_jit_disabled)
    function.__qualname__ += f"_{_compute_cache_key(Path(function.__code__.co_filename).parent.name)}"
    dispatcher = numba.njit(function, nogil=True, fastmath=_REASSOCIATING_FASTMATH_FLAGS, **_COMMON_OPTIONS)
    enable_disk_cache(dispatcher)
    return cast(Function, dispatcher)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call. It cannot allocate, and so needs no reference counting.

    Its floating-point sums keep their order, so that it returns the same result within every caller.
    """
    dispatcher = numba.njit(function, no_cpython_wrapper=True, fastmath=_ORDERED_FASTMATH_FLAGS, **INNER_OPTIONS)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function as part of each kernel that calls it."""
    return cast(Function, numba.njit(function, inline="always"))
