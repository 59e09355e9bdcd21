# Fits the model of params/rotterdam_gbsg.yml, and validates it in GBSG for the tests: Rscript rotterdam.R
#
# After Royston and Altman (2013): recurrence-free survival of node-positive patients, censored at seven years.
library(survival)
options(digits = 8)
horizon <- 1826

development <- subset(rotterdam, nodes > 0)
# A death after the end of follow-up for recurrence is censored at that end.
development$status <- with(development, as.numeric(recur == 1 | (death == 1 & dtime <= rtime)))
development$status[development$rtime > 2557] <- 0
development$rfstime <- pmin(development$rtime, 2557)

full <- Surv(rfstime, status) ~ I((age / 100)^3) + I((age / 100)^3 * log(age / 100)) + meno + I(size > 20) +
  I(size > 50) + I(nodes^-0.5) + I(er / 1000) + hormon
simple <- Surv(rfstime, status) ~ I(size > 20) + I(size > 50) + I(nodes^-0.5)
development$size <- c(10, 35, 60)[development$size]

to_horizon <- transform(gbsg, status = status * (rfstime <= horizon), rfstime = pmin(rfstime, horizon))
c_and_slope <- function(d, lp) c(
  c = concordance(Surv(rfstime, status) ~ lp, d, reverse = TRUE)$concordance,
  slope = unname(coef(coxph(Surv(rfstime, status) ~ lp, d)))
)

for (formula in c(full, simple)) {
  fit <- coxph(formula, development, ties = "breslow")
  hazard <- basehaz(fit, centered = FALSE)
  baseline <- exp(-max(hazard$hazard[hazard$time <= horizon]))
  lp <- log(-log(baseline)) + predict(fit, gbsg, reference = "zero")
  observed <- 1 - summary(survfit(Surv(rfstime, status) ~ 1, gbsg), times = horizon)$surv
  print(list(
    patients = c(fit$n, fit$nevent), coefficients = cbind(coef(fit)), baseline_survival = baseline,
    in_gbsg = c(
      horizon = c_and_slope(to_horizon, lp), all = c_and_slope(gbsg, lp),
      c_uno = concordance(Surv(rfstime, status) ~ lp, gbsg, reverse = TRUE, timewt = "n/G2", ymax = horizon)$concordance,
      oe = observed / mean(1 - exp(-exp(lp)))
    )
  ))
}
