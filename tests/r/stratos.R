# The STRATOS guide's example (van Geloven and others, BMJ 2022), by its estimators and by ours.
#
#   Rscript stratos.R FOLDER_OF_PUBLIC_DATA, in this folder
source("timed_rows.R")
suppressMessages({library(cmprsk); library(riskRegression); library(prodlim); library(geepack)})
options(digits = 8)
horizon <- 5

read <- function(name) {
  d <- read.csv(file.path(commandArgs(trailingOnly = TRUE), paste0("stratos_", name, ".csv")))
  transform(d, status = status_num, nodes = 1 * (ncat == "positive"), receptors = 1 * (hr_status != "ER and/or PR +"))
}
development <- read("development")
validation <- transform(read("validation"), lp = log(-log(1 - risk_5y)))
predictors <- c("age", "size", "nodes", "receptors")

fine_gray <- function(d, terms, ...) {
  rows <- finegray(Surv(time, factor(status, 0:2)) ~ ., d, etype = "1")
  coxph(reformulate(terms, "Surv(fgstart, fgstop, fgstatus)"), rows, weights = fgwt, cluster = id, model = TRUE, ...)
}
with_se <- function(fit) rbind(estimate = coef(fit), se = sqrt(diag(vcov(fit))))

by_crr <- crr(development$time, development$status, development[predictors], gtol = 1e-12)
print(list(
  breslow = rbind(estimate = by_crr$coef, se = sqrt(diag(by_crr$var))),
  efron = with_se(fine_gray(until(development, horizon), predictors)),
  recurrence = with_se(coxph(reformulate(predictors, "Surv(time, status == 1)"), development)),
  death = with_se(coxph(reformulate(predictors, "Surv(time, status == 2)"), development))
))

scores <- Score(list(model = validation$risk_5y), Hist(time, status) ~ 1, validation, times = horizon, cause = 1,
                summary = "ipa", plots = "calibration")
wolbers <- pec::cindex(list(model = matrix(validation$risk_5y)), Hist(time, status) ~ 1, validation,
                       eval.times = horizon, cause = 1, verbose = FALSE)$AppCindex$model
print(list(auc = scores$AUC$score, brier = scores$Brier$score, c = wolbers))

ist <- subset(read.csv(file.path(commandArgs(trailingOnly = TRUE), "ist.csv")), !is.na(TD))
cause <- with(ist, DIED * ifelse(ifelse(DDEADC %in% c(NA, 0), FDEADC, DDEADC) %in% 1:3, 1, 2))
print(list(deaths_in_ist = table(cause), incidences = timepoints(cuminc(ist$TD, cause), 180)$est))

pseudo <- transform(as.data.frame(scores$Calibration$plotframe), lp = log(-log(1 - risk)))
by_pseudo_values <- function(formula) {
  summary(geese(formula, data = pseudo, id = ID, scale.fix = TRUE, mean.link = "cloglog", jack = TRUE))$mean[1:3]
}
as_offset <- fine_gray(until(validation, horizon), "lp", init = 1, iter.max = 0)
print(list(
  pseudo_intercept = by_pseudo_values(pseudovalue ~ offset(lp)),
  pseudo_slope = by_pseudo_values(pseudovalue ~ lp),
  fine_gray_intercept = log_hazard(as_offset, data.frame(lp = 0), horizon)[1],
  slope_at_horizon = slope_at_horizon(validation, horizon)
))
