"""Compare the F1 of HiLasso and a cross-validated Cox LASSO, for survival times simulated on real expression data."""

import numpy as np
import rdata

from benchmarks.harness import SHARED, format_mean_and_error, print_header, print_row
from hdselect import HiLasso, datasets, metrics
from hdselect.baselines import Lasso

N_DATASETS = 20


def main():
    directory = SHARED / "data" / "tcga_gbm"
    X = np.asarray(rdata.read_rda(directory / "GeneExp.rda")["GeneExp"]).T
    times = np.asarray(rdata.read_rda(directory / "time.rda")["time"])
    designs = {
        "20 genes that track survival (the paper's design)": {"survival_time": times},
        "5 random genes, SNR 5": {"n_signals": 5, "snr": 5},
        "2 random genes, SNR 2": {"n_signals": 2, "snr": 2},
    }
    methods = {"HiLasso": HiLasso(), "Cox LASSO, least error": Lasso(), "Cox LASSO, one SE": Lasso(rule="1se")}
    print_header("F1 on 100 x 1,500 glioblastoma expression, 30% censored", *methods)
    for name, options in designs.items():
        scores = []
        for seed in range(N_DATASETS):
            data = datasets.make_semi_real(X, **options, random_state=seed).survival(0.3, random_state=seed)
            fits = [method.set_params(random_state=seed).fit(data.X, data.y) for method in methods.values()]
            scores.append([metrics.f1(data.support, fit.selected_) for fit in fits])
        print_row(name, *map(format_mean_and_error, np.transpose(scores)))


if __name__ == "__main__":
    main()
