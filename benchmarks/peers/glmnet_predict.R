# Arguments: TRAINING.csv NEW.csv... The first column of TRAINING is a binary outcome.
# Prints one line per new file: its probabilities under the cross-validated LASSO at lambda.min.
suppressMessages(library(glmnet))
paths <- commandArgs(trailingOnly = TRUE)
training <- as.matrix(read.csv(paths[1]))
set.seed(0)
fit <- cv.glmnet(training[, -1], training[, 1], family = "binomial")
for (path in paths[-1]) {
  cat(predict(fit, as.matrix(read.csv(path)), s = "lambda.min", type = "response"), "\n")
}
