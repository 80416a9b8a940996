# Writes site_fits.csv and site_heterogeneity.csv. Needs the packages survival and metafor.
library(survival)
d <- read.csv("sites.csv")
control <- coxph.control(eps = 1e-11, toler.chol = 1e-13)
fits <- NULL
heterogeneity <- NULL
tabulate <- function(fit, outcome, strata, variable) {
  data.frame(outcome, strata, variable, effect = coef(fit)[["x"]], error = sqrt(vcov(fit)["x", "x"]))
}
for (variable in c("gene", "mutation", "noise")) {
  d$x <- d[[variable]]
  for (strata in c("site", "set")) {
    d$block <- factor(d[[strata]])
    models <- list(
      linear = lm(y ~ x + age + block, d),
      logistic = if (strata == "site") {
        glm(case ~ x + age + block, binomial, d, epsilon = 1e-12)
      } else {
        clogit(case ~ x + age + strata(block), d, method = "exact")
      },
      cox = coxph(Surv(time, event) ~ x + age + strata(block), d, control = control)
    )
    for (outcome in names(models)) fits <- rbind(fits, tabulate(models[[outcome]], outcome, strata, variable))
  }
  fitters <- list(
    linear = function(rows) lm(y ~ x + age, rows),
    logistic = function(rows) glm(case ~ x + age, binomial, rows, epsilon = 1e-12),
    cox = function(rows) coxph(Surv(time, event) ~ x + age, rows, control = control)
  )
  for (outcome in names(fitters)) {
    sites <- NULL
    for (site in unique(d$site)) {
      sites <- rbind(sites, tabulate(fitters[[outcome]](d[d$site == site, ]), outcome, site, variable))
    }
    test <- metafor::rma(sites$effect, sei = sites$error, method = "EE")
    heterogeneity <- rbind(heterogeneity, cbind(sites, p_value = test$QEp))
  }
}
write.csv(fits, "site_fits.csv", row.names = FALSE, quote = FALSE)
write.csv(heterogeneity, "site_heterogeneity.csv", row.names = FALSE, quote = FALSE)
