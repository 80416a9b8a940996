"""The array type alias. It is separate from the kernels, so that `predict` need not import Numba."""

from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
