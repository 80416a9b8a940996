# Answers each line `FILE FAMILY L1_RATIO TOLERANCE path|cv` with CPU seconds, and saves the path to FILE.out.
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1, maxit = 1e7)
requests <- file("stdin", "r")
cat("ready\n")
while (length(line <- readLines(requests, 1))) {
  fields <- strsplit(line, "\t")[[1]]
  family <- fields[2]
  values <- readBin(fields[1], "double", file.size(fields[1]) / 8)
  n <- values[1]
  p <- values[2]
  table <- matrix(values[2 + 1:(n * (p + 3))], n)
  X <- table[, 1:p]
  y <- if (family == "cox") cbind(time = table[, p + 3], status = table[, p + 1]) else table[, p + 1]
  lambda <- values[-(1:(2 + n * (p + 3)))]
  glmnet.control(thresh = as.numeric(fields[4]))
  call_solver <- function(solver, ...) solver(X, y, family = family, alpha = as.numeric(fields[3]), lambda = lambda, cox.ties = "breslow", ...)
  seconds <- system.time(gcFirst = FALSE, fit <- suppressWarnings(
    if (fields[5] == "cv") call_solver(cv.glmnet, foldid = table[, p + 2] + 1)$glmnet.fit else call_solver(glmnet)
  ))
  writeBin(as.vector(rbind(if (family == "cox") 0 else fit$a0, as.matrix(fit$beta))), paste0(fields[1], ".out"))
  cat(sum(seconds[1:2]), "\n")
}
