# Run limma's camera, with each set's correlation estimated, on each NAME.bin in a directory; NAME.txt has its sets.
# Print a line for each: the q-values of the sets.
suppressMessages(library(limma))
for (file in sort(list.files(commandArgs(TRUE)[1], "bin$", full.names = TRUE))) {
  numbers <- readBin(file, "double", file.size(file) / 8)
  values <- matrix(numbers[-1], nrow = numbers[1])
  sets <- lapply(strsplit(readLines(sub("bin$", "txt", file)), " "), function(set) as.integer(set) + 1L)
  result <- camera(t(values[, -1]), sets, cbind(1, values[, 1]), inter.gene.cor = NA, sort = FALSE)
  cat(result$FDR, "\n")
}
