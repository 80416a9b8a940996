"""The step that tests named sets of variables."""

from functools import partial

from hdselect.data.dataset import Dataset
from hdselect.data.gene_sets import GeneSets
from hdselect.methods.marginal.set_tests import compute_set_tests
from hdselect.results.gene_sets import GeneSetResult
from hdselect.workflow.context import RunContext


def run_gene_set_step(dataset: Dataset, context: RunContext, alpha: float) -> GeneSetResult | None:
    """Return the tests of the run's gene sets; None if it has none, or if the step was skipped."""
    if context.gene_sets is None:
        return None
    step = partial(compute_gene_set_result, context.gene_sets, dataset, alpha)
    return context.run_optional("The test of gene sets", step)


def compute_gene_set_result(gene_sets: GeneSets, dataset: Dataset, alpha: float) -> GeneSetResult:
    """Test `gene_sets`, which were matched to `dataset`, at the false discovery rate `alpha`."""
    tests = compute_set_tests(dataset.fit_data, gene_sets.membership)
    return GeneSetResult.from_tests(tests, gene_sets, dataset, alpha)
