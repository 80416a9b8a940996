# Time R's spls in its fastest configuration: one call per eta, which gives every K, with its fastest refit.
# Arguments: a CSV file whose last column is y, the largest K, how many leave-one-out folds to time, and the refits to try.
# Prints the time of the grid, and of leave-one-out extrapolated from those folds.
suppressMessages(library(spls))
arguments <- commandArgs(trailingOnly = TRUE)
data <- as.matrix(read.csv(arguments[1], header = FALSE))
x <- data[, -ncol(data)]
y <- data[, ncol(data)]
max_components <- as.integer(arguments[2])
folds <- seq_len(as.integer(arguments[3]))
refits <- arguments[-(1:3)]

time_grid <- function(rows, refit) {
  time <- system.time(for (eta in 1:9 / 10) spls(x[rows, ], y[rows], K = max_components, eta = eta, fit = refit))
  time[["user.self"]] + time[["sys.self"]]
}
invisible(spls(x, y, K = 1, eta = 0.9))
grid <- sapply(refits, function(refit) time_grid(seq_along(y), refit))
per_fold <- sapply(folds, function(row) time_grid(-row, names(which.min(grid))))
cat(min(grid), mean(per_fold) * length(y), "\n")
