"""Every use of Numba's private API. `test_jit.py` reports each name that a new release of Numba removes."""

from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys


class _VerifiedCacheFile(IndexDataCacheFile):
    """Stores in each data file what it was compiled from and for, and treats a mismatch as a cache miss.

    Numba writes the index first and reuses the names of data files. After a kill between the two writes, or a race
    between two processes, the index can therefore point to the code of another signature or an older source.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._get_identity(key), data))

    def load(self, key: Any) -> Any:
        entry = super().load(key)
        if entry is None:
            return None
        identity, data = entry
        return data if identity == self._get_identity(key) else None

    def _get_identity(self, key: Any) -> tuple[Any, ...]:
        return self._version, self._source_stamp, key


class _FaultTolerantCache(FunctionCache):
    """A cache in which any failure to load is a miss, and any failure to save is ignored."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        source_stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _VerifiedCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba would first import and register all that it can compile, which takes a third of a second.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:  # Unpickling damaged bytes can raise nearly anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def enable_disk_cache(dispatcher: Any) -> None:
    """Do what `cache=True` does, except that a damaged or full cache causes a recompilation and no exception."""
    with suppress(RuntimeError):  # If no directory is writable, each process compiles for itself.
        dispatcher._cache = _FaultTolerantCache(dispatcher.py_func)


class _UnoptimizedLibrary(JITCodeLibrary):
    """A code library that keeps its LLVM IR unoptimised and emits no machine code."""

    codegen = SimpleNamespace(set_env=lambda *_: None)  # There is no machine code to bind an environment to.

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(Compiler):
    """Leaves optimisation and machine code to the kernel that links the function.

    Numba would do both for every function, each time with all its callees, which doubles the compilation time.
    """

    def __init__(self, typing_context: Any, target_context: Any, library: Any, *args: Any) -> None:
        super().__init__(typing_context, target_context, _UnoptimizedLibrary(target_context.codegen(), "inner"), *args)
