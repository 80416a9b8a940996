"""Run bootstrap stages on an executor, and accumulate their batches in order."""

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any

from hdselect.core.threads import ProgressCallback, map_in_order
from hdselect.resampling.accumulator import CoefficientAccumulator
from hdselect.resampling.checkpoint import Checkpoint
from hdselect.resampling.stage import BatchResult, BootstrapStage

Executor = Callable[[BootstrapStage, int], Generator[BatchResult]]
"""Yields a stage's batch results in order, from a given replicate index. Closing the generator stops the work."""

_logger = logging.getLogger("hdselect")


def create_thread_executor(X: Any, n_jobs: int | None) -> Executor:
    """Return an executor that runs batches on `n_jobs` threads of this process, which share X."""

    def run_batches(stage: BootstrapStage, start: int) -> Generator[BatchResult]:
        yield from map_in_order(partial(stage.run_batch, X), stage.iter_batches(start), n_jobs)

    return run_batches


class BootstrapRunner:
    """Runs the stages of one fit in turn, saves checkpoints, and reports progress over all `n_fits` elastic nets."""

    def __init__(
        self,
        executor: Executor,
        n_fits: int,
        progress: ProgressCallback | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self._executor = executor
        self._n_fits = n_fits
        self._progress = progress
        self._checkpoint = checkpoint
        self._accumulators = [] if checkpoint is None else checkpoint.load_accumulators()
        self._n_finished_stages = 0
        self._n_finished_fits = 0
        if checkpoint is not None and self._accumulators:
            n_saved_fits = sum(accumulator.n_fits for accumulator in self._accumulators)
            _logger.info("Continuing from %s, with %d%% done.", checkpoint.path, 100 * n_saved_fits // n_fits)

    def run_stage(self, stage: BootstrapStage) -> CoefficientAccumulator:
        """Run those replicates of the next stage that the checkpoint lacks, and return the accumulator of all."""
        if self._n_finished_stages == len(self._accumulators):
            self._accumulators.append(CoefficientAccumulator.from_stage(stage))
        accumulator = self._accumulators[self._n_finished_stages]
        if accumulator.n_replicates:
            self._report_progress(accumulator)
        if accumulator.n_replicates < stage.n_replicates:
            with closing(self._executor(stage, accumulator.n_replicates)) as batches:
                for batch in batches:
                    accumulator.add_batch(batch)
                    if self._checkpoint is not None:
                        is_finished = self._n_finished_fits + accumulator.n_fits == self._n_fits
                        self._checkpoint.save_if_due(self._accumulators, is_finished)
                    self._report_progress(accumulator)
        self._n_finished_stages += 1
        self._n_finished_fits += accumulator.n_fits
        return accumulator

    def _report_progress(self, accumulator: CoefficientAccumulator) -> None:
        if self._progress is not None:
            self._progress(self._n_finished_fits + accumulator.n_fits, self._n_fits)
