"""Save a fit's accumulators periodically, so that the same fit can resume after it is killed."""

import io
import logging
import os
import time
import warnings
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hdselect.core.atomic import STAGING_PREFIX, write_files
from hdselect.core.fingerprint import compute_fingerprint
from hdselect.core.fit_data import FitData
from hdselect.errors import InputError
from hdselect.resampling.accumulator import CoefficientAccumulator

FORMAT_VERSION = 1
ALGORITHM_VERSION = "0.3.0"
"""Identifies the arithmetic and random streams of the replicates. Change it with any change to their results.

It is part of each checkpoint's fingerprint, so versions of hdselect that share it resume each other's checkpoints.
"""

# Time between saves, as a multiple of the last save's duration. Heuristic: saving takes at most 5% on any disk.
_MIN_INTERVAL_TO_SAVE_RATIO = 20

_logger = logging.getLogger("hdselect")


class Checkpoint:
    """One fit's checkpoint file in `directory`, saved at most every `interval_seconds`.

    The file is named by a fingerprint of the data, `settings` and `ALGORITHM_VERSION`, so no other fit reads or
    replaces it.
    """

    def __init__(
        self, directory: str | os.PathLike[str], interval_seconds: float, fit_data: FitData, settings: Sequence[Any]
    ) -> None:
        directory = Path(directory).expanduser()
        if directory.is_file():
            raise InputError(f"checkpoint must be a directory; got the file {directory}.")
        outcome = fit_data.outcome
        data = (
            fit_data.X,
            fit_data.covariate_indices,
            fit_data.design.clusters,
            outcome.family,
            outcome.encode_values(),
            outcome.weights,
        )
        # Independent samples add nothing, so that their checkpoints from earlier releases are resumed.
        design = [part for argument in fit_data.design.fit_arguments.items() for part in argument]
        self._fingerprint = compute_fingerprint(ALGORITHM_VERSION, *data, *design, *settings)
        self.path = directory / f"checkpoint-{self._fingerprint[:12]}.npz"
        self._interval_seconds = interval_seconds
        self._next_save_time = time.monotonic() + interval_seconds
        self._has_failed = False

    def load_accumulators(self) -> list[CoefficientAccumulator]:
        """Return one accumulator per stage that was started, or none if this fit has no valid checkpoint."""
        self._remove_staging_files()
        if not os.path.exists(self.path):  # noqa: PTH110 (Path.exists raises in an unreadable directory)
            for other_path in sorted(self.path.parent.glob("checkpoint-*.npz")):
                _logger.info(
                    "%s is from other data, settings or an incompatible version of hdselect, and is not used.",
                    other_path,
                )
            return []
        try:
            return self._read_file()
        except Exception as error:  # A corrupt byte can raise almost any exception in zipfile or NumPy.
            damaged_path = self.path.with_suffix(".damaged")
            with suppress(OSError):
                self.path.replace(damaged_path)
            message = f"The checkpoint {self.path} is damaged ({error}). It is renamed to {damaged_path.name}"
            warnings.warn(f"{message}, and the fit restarts.", stacklevel=2)
            return []

    def _read_file(self) -> list[CoefficientAccumulator]:
        with zipfile.ZipFile(self.path) as archive:
            if archive.testzip() is not None:
                raise InputError("its checksum is wrong")
        with np.load(self.path, allow_pickle=False) as saved:
            if saved["format"] != FORMAT_VERSION:
                raise InputError(f"its format is {saved['format']}, not {FORMAT_VERSION}")
            if saved["fingerprint"] != self._fingerprint:
                raise InputError("its fingerprint is that of another fit")
            return [
                CoefficientAccumulator(saved[f"counts{stage_index}"], saved[f"sums{stage_index}"], int(n_replicates))
                for stage_index, n_replicates in enumerate(saved["n_draws"])
            ]

    def save_if_due(self, accumulators: Sequence[CoefficientAccumulator], is_finished: bool) -> None:
        """Save if the interval has elapsed, or if `is_finished` and a file exists. A short fit writes nothing."""
        start_time = time.monotonic()
        if start_time < self._next_save_time and not (is_finished and os.path.exists(self.path)):  # noqa: PTH110
            return
        try:
            self._write_file(accumulators)
        except OSError as error:
            if not self._has_failed:
                message = f"The checkpoint {self.path} cannot be written ({error.strerror}). The fit continues"
                warnings.warn(f"{message}, but if it is stopped, later progress may be lost.", stacklevel=2)
            self._has_failed = True
        now = time.monotonic()
        self._next_save_time = now + max(self._interval_seconds, _MIN_INTERVAL_TO_SAVE_RATIO * (now - start_time))

    def _write_file(self, accumulators: Sequence[CoefficientAccumulator]) -> None:
        arrays: dict[str, Any] = {"format": FORMAT_VERSION, "fingerprint": self._fingerprint}
        for stage_index, accumulator in enumerate(accumulators):
            arrays[f"counts{stage_index}"] = accumulator.counts
            arrays[f"sums{stage_index}"] = accumulator.sums
        stream = io.BytesIO()
        np.savez(stream, n_draws=[accumulator.n_replicates for accumulator in accumulators], **arrays)
        write_files(self.path.parent, {self.path.name: stream.getvalue()})

    def _remove_staging_files(self) -> None:
        """Remove the staging files of a process that was killed while saving."""
        with suppress(OSError):
            for staging_path in self.path.parent.glob(f"{STAGING_PREFIX}*{self.path.name}"):
                staging_path.unlink()
