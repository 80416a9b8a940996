"""Run the named benchmarks, or all of them. Each is a module here with a `main()` that prints its table."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

BENCHMARK_NAMES = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef main(" in path.read_text())

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARK_NAMES))
parser.add_argument("--avx2", action="store_true", help="restrict the kernels and every BLAS library to AVX2")
arguments = parser.parse_args()
names = arguments.names or BENCHMARK_NAMES
if arguments.avx2:  # Unless NUMBA_CPU_FEATURES is empty, Numba adds the host's CPU features.
    os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="", OPENBLAS_CORETYPE="Haswell")
unknown_names = set(names) - set(BENCHMARK_NAMES)
if unknown_names:
    parser.error(f"no benchmark named {', '.join(unknown_names)}; choose from {', '.join(BENCHMARK_NAMES)}")
for name in names:
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
