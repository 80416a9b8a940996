# Objects that only R can write. Run in this folder: Rscript make.R
set.seed(1)
ids <- sprintf("S%02d", 1:20)
x <- matrix(rpois(80, 1) * round(runif(80), 2), 20, dimnames = list(ids, paste0("g", 1:4)))
y <- setNames(x[, 1] + 1:20 / 100, ids)
order <- sample(20)
sparse <- Matrix::Matrix(x, sparse = TRUE)
outcome <- data.frame(y)[order, , drop = FALSE]
named_vector <- list(x = x, y = y[order])
id_columns <- list(a = data.frame(id = ids, x, row.names = NULL), b = data.frame(id = ids[order], y = unname(y[order])))
numbered <- data.frame(x, row.names = NULL)
reordered <- data.frame(y = unname(y))[order, , drop = FALSE]
clinic <- data.frame(x, seen = as.Date("2024-01-01") + rep(0:3, 5))
clinic$dx <- factor(rep(c("well", "ill"), 10), levels = c("well", "ill"))
clinic$grade <- ordered(rep(c("low", "mid", "high", "mid"), 5), levels = c("low", "mid", "high"))
clinic$status <- structure(c(9, rep(c(0, 1), length.out = 19)), labels = c(CN = 0, AD = 1), na_values = 9,
                           class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double"))
save(sparse, outcome, named_vector, id_columns, numbered, reordered, clinic, file = "objects.RData")

# R's types. Each data frame has the outcome y = 1.5, ..., 12.5.
base <- data.frame(y = 1:12 + 0.5, a = round(rnorm(12), 2))
repeated_names <- cbind(base, MARCH1 = 1:12 + 0.1, MARCH1 = 101:112 + 0.1)
repeated_in_matrix <- cbind(y = base$y, g = base$a, g = base$a^2, g = base$a^3)
repeated_in_list <- list(y = base$y, g = base$a, g = base$a^2)
# bit64's layout: the eight bytes of each integer, given here as its low and high halves, read as a double.
as_integer64 <- function(low, high) {
  bytes <- writeBin(as.integer(rbind(low, high)), raw(), endian = "little")
  structure(readBin(bytes, "double", length(low), endian = "little"), class = "integer64")
}
large_integers <- base
large_integers$big <- as_integer64(c(1500000000, -3, 0, 7 * (1:9)^2), c(0, -1, NA, rep(0, 9)))
long_ids <- base
long_ids$id <- as_integer64(3 * 1:12, 2^28)
na_level <- cbind(base, g = addNA(factor(rep(c("a", NA, "b", "b"), 3))))
unknown_grade <- cbind(base, grade = ordered(rep(c("low", "mid", "high", "Unknown"), 3), c("low", "mid", "high", "Unknown")))
other_types <- cbind(base, wait = as.difftime(base$a^2, units = "days"), flag = c(NA, base$a[-1] > 0))
other_types$visits <- lapply(1:12, seq_len)
text_matrix <- matrix(as.character(as.matrix(base)), 12, dimnames = list(ids[1:12], names(base)))
named_factor <- list(x = x, y = setNames(factor(ifelse(x[, 1] > 0, "high", "low")), ids)[order])
score <- function(x) x + 1
compiled <- compiler::cmpfun(score)
fit <- lm(y ~ a, base)
cube <- array(1:24, 2:4)
eset <- setClass("ExpressionSet", representation(assayData = "environment"))(assayData = list2env(list(exprs = x)))
experiment <- setClass("RangedSummarizedExperiment", representation(assays = "list"))(assays = list(x))
save(repeated_names, repeated_in_matrix, repeated_in_list, large_integers, long_ids, na_level, unknown_grade, other_types,
     text_matrix, named_factor, score, compiled, fit, cube, eset, experiment, file = "types.RData")
saveRDS(eset, "eset.rds")
