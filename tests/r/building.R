# Expected values for tests/building:
#   python -m tests.building.invented FOLDER && Rscript tests/r/building.R FOLDER > tests/building/expected.csv
suppressMessages({library(glmnet); library(rms); library(metafor)})
d <- read.csv(file.path(commandArgs(TRUE)[1], "studies.csv"))
numbers <- paste0("x", 0:11)
cat("name,value\n")
show <- function(name, ...) cat(sprintf("%s,%.10g\n", name, as.numeric(c(...))), sep = "")
spread <- apply(d[numbers], 2, function(x) sqrt(mean((x - mean(x))^2)))

# The LASSO, with x3 forced and the studies unpenalised.
x <- cbind(as.matrix(d[numbers]), model.matrix(~ study, d)[, -1])
free <- as.numeric(colnames(x) %in% setdiff(numbers, "x3"))
fit <- glmnet(x, d$y, "binomial", penalty.factor = free, thresh = 1e-13)
cv <- cv.glmnet(x, d$y, family = "binomial", penalty.factor = free, lambda = fit$lambda, foldid = d$fold + 1,
                thresh = 1e-13)
show("lasso_penalty", cv$lambda[1:30] / mean(free))
show("lasso_deviance", cv$cvm[1:30])
show("lasso_se", cv$cvsd[1:30])
show("lasso_choices", cv$index - 1)
show("lasso_sizes", abs(coef(cv, "lambda.1se")[numbers, 1]) * spread)
by_horizon <- Surv(pmin(d$time, 5), d$y * (d$time <= 5))
y <- stratifySurv(by_horizon, d$study)
fit <- glmnet(x[, numbers], y, "cox", thresh = 1e-13)
show("cox_lasso_penalty", fit$lambda[15])
show("cox_lasso_sizes", abs(fit$beta[, 15]) * spread)

backward <- function(name, model) {
  kept <- candidates <- c(numbers, "stage")
  repeat {
    full <- model(kept)
    p <- sapply(kept, function(one) {
      less <- logLik(model(setdiff(kept, one)))
      pchisq(2 * (logLik(full) - less), attr(logLik(full), "df") - attr(less, "df"), lower.tail = FALSE)
    })
    if (max(p) <= 0.157) break
    kept <- kept[-which.max(p)]
  }
  show(name, candidates %in% kept)
  show(paste0(name, "_deviance"), -2 * logLik(full))
}
cox <- function(terms) coxph(reformulate(c(terms, "strata(study)"), "by_horizon"), d)
backward("backward", function(terms) glm(reformulate(c(terms, "study"), "y"), binomial, d))
backward("cox_backward", cox)

fit <- lrm(y ~ rcs(age, 4) * male + study, d)
show("knots", fit$Design$parms$age)
at <- list(study = "S0")
ratio <- contrast(fit, c(at, age = 80, male = 1), c(at, age = median(d$age), male = 0))
show("spline_contrast", ratio$Contrast, ratio$SE)

set.seed(1)
one <- subset(d, study == "S0")
checked <- validate(lrm(reformulate(numbers, "y"), one, x = TRUE, y = TRUE), B = 4000)
show("validate_c", checked["Dxy", c("index.orig", "index.corrected")] / 2 + 0.5)
show("validate_slope", checked["Slope", "index.corrected"])

for (terms in list("x1", c("x1", "x0"))) {
  own <- sapply(split(d, d$study), function(s) coef(summary(glm(reformulate(terms, "y"), binomial, s)))["x1", 1:2])
  pooled <- rma(own[1, ], sei = own[2, ], control = list(threshold = 1e-12))
  show("prognostic_value", exp(pooled$b), sqrt(pooled$tau2), pooled$I2)
}
