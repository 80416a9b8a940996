# Arguments: FILE FAMILY. FILE holds doubles: the row count, then by column the response, the event indicator and X.
# Prints the CPU seconds of one susie fit, and of five-fold cv.glmnet on all rows and within each of five outer folds.
suppressMessages({
  library(glmnet)
  library(survival)
  library(susieR)
})
arguments <- commandArgs(trailingOnly = TRUE)
family <- arguments[2]
numbers <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
values <- matrix(numbers[-1], nrow = numbers[1])
X <- values[, -(1:2)]
response <- values[, 1]
y <- if (family == "cox") Surv(response, values[, 2]) else response
# susie takes only a numeric response: martingale residuals for survival, and the class codes for classes.
susie_response <- if (family == "cox") residuals(coxph(y ~ 1)) else response

# Folds are stratified by the response, so that a small class is in every training set.
assign_folds <- function(rows) rank(response[rows], ties.method = "random") %% 5 + 1
fit_lasso <- function(rows) {
  cv.glmnet(X[rows, ], y[rows], family = family, foldid = assign_folds(rows), lambda.min.ratio = 0.05)
}
run_pipeline <- function() {
  rows <- seq_len(nrow(X))
  susie(X, susie_response)
  fit_lasso(rows)
  for (test in split(rows, assign_folds(rows))) {
    predict(fit_lasso(rows[-test]), X[test, ], s = "lambda.min")
  }
}

set.seed(0)
timing <- system.time(suppressMessages(suppressWarnings(run_pipeline())))
cat(timing[["user.self"]] + timing[["sys.self"]], "\n")
