# Run susieR at its defaults on each file in a directory. Print a line for each: CPU seconds, then the 95% credible sets.
suppressMessages(library(susieR))
for (file in sort(list.files(commandArgs(TRUE)[1], full.names = TRUE))) {
  numbers <- readBin(file, "double", file.size(file) / 8)
  values <- matrix(numbers[-1], nrow = numbers[1])
  X <- values[, -1]
  timing <- system.time(fit <- suppressMessages(suppressWarnings(susie(X, values[, 1]))), gcFirst = FALSE)
  sets <- vapply(fit$sets$cs, function(set) paste(set - 1, collapse = ","), "")
  cat(timing[["user.self"]] + timing[["sys.self"]], sets, "\n")
}
