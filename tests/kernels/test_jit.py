import errno
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding
from numba import config, njit
from numba.core import caching, codegen, runtime

from hdselect.kernels.jit import inner

KERNEL_SOURCE = "from hdselect.kernels.jit import kernel\n@kernel\ndef scale(x):\n    return {factor} * x\n"
FUNCTION_CACHE = caching.FunctionCache(inner)


@pytest.fixture
def import_kernel(tmp_path, monkeypatch):
    """Return a function that imports a kernel anew, as another process would; a new `factor` edits its source."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / "scaling.py"

    def import_kernel(factor=2):
        source = KERNEL_SOURCE.format(factor=factor)
        if not path.exists() or path.read_text() != source:
            path.write_text(source)
        spec = importlib.util.spec_from_file_location("scaling", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module.scale

    return import_kernel


def call_without_saving_data_file(kernel, argument):
    """Leave the cache as a kill between the writes of the index file and the data file does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(caching.IndexDataCacheFile, "_save_data", lambda *_: None)
        kernel(argument)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (njit(lambda: None), "_cache"),
        *((FUNCTION_CACHE, name) for name in ("load_overload", "_load_overload", "save_overload", "flush")),
        (FUNCTION_CACHE, "_cache_file"),
        *((FUNCTION_CACHE._impl, name) for name in ("filename_base", "locator")),
        *((FUNCTION_CACHE._cache_file, name) for name in ("load", "save", "_version", "_source_stamp")),
        *((codegen.JITCodeLibrary, name) for name in ("codegen", "_finalized", "_finalize_final_module")),
        *((codegen.JITCodeLibrary, name) for name in ("_optimize_functions", "_optimize_final_module")),
        (codegen.JITCPUCodegen, "set_env"),
        (runtime.rtsys, "initialize"),
    ],
)
def test_numba_private_name_exists(owner, name):
    assert hasattr(owner, name), f"Numba has dropped {name}; update kernels/numba_internals.py."


def test_inner_function_has_machine_code_only_within_caller():
    halve = inner(lambda x: x / 2)
    assert njit(lambda x: halve(x) + 1)(3.0) == 2.5
    [compiled] = halve.overloads.values()
    assert not compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def test_kernel_second_import_loads_from_cache(import_kernel):
    assert import_kernel()(2) == 4
    reimported = import_kernel()
    assert reimported(2) == 4
    assert reimported.stats.cache_hits.total() == 1


def test_kernel_empty_index_file_is_rebuilt(import_kernel):
    kernel = import_kernel()
    assert kernel(2) == 4
    [index_path] = Path(kernel.stats.cache_path).glob("*.nbi")
    assert (config.CPU_NAME or binding.get_host_cpu_name()).replace("-", "_") in index_path.name
    index_path.write_bytes(b"")
    assert import_kernel()(3) == 6
    assert index_path.stat().st_size > 100


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stale_argument", "argument"),
    [(np.ones(2), 1.5), (1, 1.5), (1.5, 1.5)],
    ids=["incompatible_signature", "castable_signature", "same_signature"],
)
def test_kernel_data_file_of_old_source_is_replaced(stale_argument, argument, import_kernel):
    import_kernel(factor=2)(stale_argument)
    call_without_saving_data_file(import_kernel(factor=1000), argument)
    assert import_kernel(factor=1000)(argument) == 1500
    repaired = import_kernel(factor=1000)
    assert repaired(argument) == 1500
    assert repaired.stats.cache_hits.total() == 1


def test_kernel_data_file_of_other_signature_is_replaced(import_kernel):
    kernel = import_kernel()
    kernel(1)
    [index_path] = Path(kernel.stats.cache_path).glob("*.nbi")
    index_path.unlink()
    call_without_saving_data_file(import_kernel(), 1.25)
    assert import_kernel()(1.25) == 2.5


def test_kernel_disk_quota_exceeded_still_runs(import_kernel, monkeypatch):
    def raise_quota_error(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", raise_quota_error)
    assert import_kernel()(2) == 4


FIT_WITHOUT_JIT = """
import pytest
import hdselect as hd
from hdselect.baselines import Lasso
from hdselect.cli import main

data = hd.datasets.make_sparse(40, 60, snr=8.0, random_state=0)
for estimator in (hd.HiLasso(), hd.SpikeSlab(), hd.Panel(), hd.AllPossibleSPLS(), Lasso()):
    with pytest.raises(ImportError, match="NUMBA_DISABLE_JIT"):
        estimator.fit(data.X, data.y)
assert main(["analyse", "data.csv", "--outcome", "y"]) == 1
"""


@pytest.mark.slow
def test_fit_jit_disabled_names_environment_variable(cohort):
    cohort.to_csv("data.csv")
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run([sys.executable, "-c", FIT_WITHOUT_JIT], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Unset NUMBA_DISABLE_JIT" in result.stderr
