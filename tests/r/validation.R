# Expected values for tests/validation:
#   python -m tests.validation.invented FOLDER && Rscript tests/r/validation.R FOLDER > tests/validation/expected.csv
suppressMessages({library(pROC); library(rms); library(metafor); library(glmnet); library(lme4); library(survival)})
d <- read.csv(file.path(commandArgs(TRUE)[1], "studies.csv"))
cat("name,value\n")
show <- function(name, ...) cat(sprintf("%s,%.10g\n", name, as.numeric(c(...))), sep = "")
d$first <- with(d, -0.6 + 1.1 * a + 0.3 * c)
d$second <- with(d, -1.2 - 0.9 * b + c)
d$third <- with(d, -1 + 0.3 * a + 0.5 * noise + 0.2 * b)
studies <- split(d, d$study)
one <- studies$S0
exact <- glm.control(epsilon = 1e-12)
curve <- function(y, lp) roc(y, round(lp, 10), direction = "<", quiet = TRUE)
wider <- function(...) {
  fits <- list(rma(..., control = list(threshold = 1e-10)), rma(..., test = "knha", control = list(threshold = 1e-10)))
  c(fits[[1]]$b, range(sapply(fits, function(fit) c(fit$ci.lb, fit$ci.ub))), sqrt(fits[[1]]$tau2))
}

# Performance in each study, and pooled.
each <- sapply(studies, function(s) {
  rms <- val.prob(plogis(s$first), s$y, pl = FALSE)
  citl <- glm(y ~ offset(first), binomial, s, control = exact)
  c(c = auc(curve(s$y, s$first)), c_se = sqrt(var(curve(s$y, s$first))), slope = rms[["Slope"]],
    brier = rms[["Brier"]], citl = coef(citl)[[1]], oe = sum(s$y) / sum(plogis(s$first)))
})
for (name in rownames(each)) show(name, each[name, ])
logit_c <- qlogis(each["c", ])
logit_se <- each["c_se", ] / (each["c", ] * (1 - each["c", ]))
show("pooled_c", plogis(wider(logit_c, sei = logit_se)[1:3]))

# Paired differences in c, second less first.
paired <- sapply(studies, function(s) {
  test <- roc.test(curve(s$y, s$second), curve(s$y, s$first), method = "delong", paired = TRUE)
  gap <- test$estimate[[1]] - test$estimate[[2]]
  c(gap, gap / test$statistic)
})
show("difference", paired[1, ])
show("difference_se", paired[2, ])
show("pooled_difference", wider(paired[1, ], sei = paired[2, ]))

# Bivariate meta-analysis of given pairs, and a bootstrap of the first study.
y <- c(1.31, 0.95, 0.82, 0.71, 1.65, 1.32, 1.05, 1.21, 0.60, 0.88, 1.42, 0.79, 1.10, 1.05)
se <- c(0.10, 0.08, 0.15, 0.12, 0.20, 0.15, 0.12, 0.10, 0.18, 0.14, 0.09, 0.07, 0.25, 0.22)
r <- c(0.8, 0.6, 0.9, 0.5, 0.7, 0.85, 0.3)
blocks <- lapply(1:7, function(j) outer(se[2 * j - 1:0], se[2 * j - 1:0]) * matrix(c(1, r[j], r[j], 1), 2))
pairs <- data.frame(y, measure = factor(rep(1:2, 7)), study = rep(1:7, each = 2))
fit <- rma.mv(y, bldiag(blocks), mods = ~ measure - 1, random = ~ measure | study, struct = "UN", data = pairs)
show("bivariate_mean", fit$b)
show("bivariate_covariance", fit$vb)
show("bivariate_between", fit$G)
set.seed(1)
draws <- replicate(2000, {
  s <- one[sample(nrow(one), replace = TRUE), ]
  c(somers2(s$first, s$y)[["C"]], glm.fit(cbind(1, s$first), s$y, family = binomial())$coefficients[2])
})
show("within_correlation", cor(draws[1, ], draws[2, ]))

# Updating in one study, and in six with a random intercept.
updates <- list(y ~ 0 + offset(first), y ~ offset(first), y ~ first, y ~ a + c)
fits <- lapply(updates, glm, family = binomial, data = one, control = exact)
show("update_deviances", sapply(fits, deviance))
show("update_p", sapply(fits[1:3], function(fit) anova(fit, fits[[4]], test = "LRT")[2, "Pr(>Chi)"]))
show("update_intercept", coef(fits[[2]]))
show("update_slope", coef(fits[[3]]))
show("update_refit", coef(fits[[4]]))
mixed <- lapply(updates[-1], function(formula) glmer(update(formula, . ~ . + (1 | study)), d, binomial))
show("mixed_deviances", sapply(mixed, function(fit) -2 * logLik(fit)))
show("mixed_slope", fixef(mixed[[2]]), sqrt(VarCorr(mixed[[2]])$study[1]))
show("marker", exp(fixef(glmer(y ~ first + b + (1 | study), d, binomial))[["b"]]))
stack <- glmnet(as.matrix(one[c("first", "second", "third")]), one$y, "binomial", lambda = 0, lower.limits = 0, thresh = 1e-14)
show("stack", as.matrix(coef(stack)))

# A published Cox model in one study: its recalibration, and net benefit from Kaplan-Meier risks.
one$lp <- with(one, 0.8 * a - 0.5 * b)
one$risk <- 1 - exp(-0.4)^exp(one$lp)
cox <- coxph(Surv(pmin(time, 2), died * (time <= 2)) ~ lp, one)
show("cox_slope", coef(cox))
show("cox_c", concordance(cox)$concordance)
show("cox_risks", 1 - summary(survfit(cox, data.frame(lp = c(0, 1)), ctype = 2, stype = 2), times = 2)$surv)
observed <- function(s) 1 - summary(survfit(Surv(time, died) ~ 1, s), times = 2)$surv
show("cox_oe", observed(one) / mean(one$risk))
show("cox_net_benefit", sapply(c(0.2, 0.3, 0.5), function(t) {
  treated <- one[one$risk >= t, ]
  nrow(treated) / nrow(one) * (observed(treated) - (1 - observed(treated)) * t / (1 - t))
}))
