# Cox models and their measures, for tests/stats: Rscript time_to_event.R, in this folder.
source("timed_rows.R")
suppressMessages(library(riskRegression))

cox <- function(d) {
  fit <- coxph(Surv(entry, time, event) ~ a + b, d, control = exactly, model = TRUE)
  baseline <- sapply(c(horizon, 15), log_hazard, fit = fit, at = data.frame(a = 0, b = 0))
  list(estimate = c(baseline[1, 1], coef(fit)), se = c(baseline[2, 1], sqrt(diag(vcov(fit)))),
       baseline_at_15 = baseline[, 2],
       of_a_patient = log_hazard(fit, data.frame(a = 4, b = 1), horizon),
       zph = cox.zph(fit, transform = "identity", terms = FALSE)$table[, "chisq"])
}

# The likelihood away from its maximum, with strata and case weights.
weighted <- function(d) {
  fit <- coxph(Surv(entry, time, event) ~ a + b + strata(study), d, weights = weight, robust = FALSE,
               init = c(0.1, 0.2), iter.max = 0, model = TRUE)
  list(deviance = -2 * fit$loglik[2], information = solve(fit$var),
       score = colSums(residuals(fit, "score", weighted = TRUE)))
}

c_of <- function(formula, d, ...) with(concordance(formula, d, reverse = TRUE, ...), c(concordance, sqrt(var)))

one_case <- function(d) {
  offset <- coxph(Surv(entry, time, event) ~ lp, d, init = 1, iter.max = 0, model = TRUE)
  steps <- with(coxph.detail(offset), cbind(hazard, varhaz)[time <= horizon, ])
  values <- list(
    all = cox(d), to_horizon = cox(until(d, horizon)), weighted = weighted(d),
    harrell = c_of(Surv(entry, time, event) ~ lp, d),
    harrell_to_horizon = c_of(Surv(entry, time, event) ~ lp, until(d, horizon)),
    kaplan_meier = with(summary(survfit(Surv(entry, time, event) ~ 1, d), times = horizon), c(1 - surv, std.err)),
    citl = c(log_hazard(offset, data.frame(lp = 0), horizon)[1], sqrt(sum(steps[, 2])) / sum(steps[, 1]))
  )
  if (any(d$entry > 0)) return(values)
  # Between two tied times, since Score does not count those censored at the horizon as event-free.
  # Its standard errors take censoring to come after a tied event only if it is moved there.
  moved <- transform(d, time = time + (anyDuplicated(time) > 0) * (event == 0) / 10)
  scores <- Score(list(model = d$risk), Hist(time, event) ~ 1, moved, times = horizon + 0.25, summary = "ipa")
  c(values, list(
    uno = c_of(Surv(time, event) ~ lp, d, timewt = "n/G2", ymax = horizon),
    auc = with(scores$AUC$score, c(AUC, se)),
    brier = with(scores$Brier$score[2], c(Brier, se)),
    scaled_brier = scores$Brier$score$IPA[2]
  ))
}

# Prentice and Gloeckler's model, on one row for each participant and period.
visits <- transform(cases$untied, time = ceiling(time / 20), event = 1 * (status > 0))
periods <- survSplit(Surv(time, event) ~ a + b, until(visits, 2), cut = 1, episode = "period")
grouped <- glm(event ~ 0 + factor(period) + a + b, binomial("cloglog"), periods, epsilon = 1e-12)
hazards <- exp(coef(grouped)[1:2])
loading <- rbind(c(hazards / sum(hazards), 0, 0), diag(4)[3:4, ])

write_values(c(lapply(cases, one_case), list(visits = list(
  estimate = c(log(sum(hazards)), coef(grouped)[3:4]),
  se = sqrt(diag(loading %*% vcov(grouped) %*% t(loading)))
))), "../stats/expected/time_to_event.json")
