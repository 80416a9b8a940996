"""The callbacks through which a workflow reports its progress."""

from contextlib import AbstractContextManager, nullcontext

from hdselect.core.threads import ProgressCallback
from hdselect.data.dataset import Dataset
from hdselect.results.analysis import AnalysisResult, SkippedStep


class ProgressListener:
    """Receives the events of an analysis. This class ignores them, and the command line's subclass prints them."""

    def report_dataset(self, dataset: Dataset) -> None:
        """Receive the data as they will be analysed, before the first fit."""

    def track_stage(self, label: str) -> AbstractContextManager[ProgressCallback]:
        """Return a context that spans the stage `label`, and yields its `progress(done, total)` callback."""
        return nullcontext(lambda done, total: None)

    def report_skipped_step(self, step: SkippedStep) -> None:
        """Receive an optional step as soon as it has failed."""

    def report_selection(self, result: AnalysisResult) -> None:
        """Receive the result as soon as the selection is known, before a single method is cross-validated."""

    def announce_survival_curves(self, n_folds: int) -> None:
        """Receive notice of a cross-validation that was not requested, but that the survival curves need."""

    def report_cross_validation(self, result: AnalysisResult) -> None:
        """Receive the result again, once a single method has been cross-validated."""
