# Fine-Gray models and their measures, for tests/stats: Rscript competing_risks.R, in this folder.
source("timed_rows.R")
suppressMessages({library(cmprsk); library(riskRegression); library(prodlim)})

# Efron's ties and delayed entry. Its sandwich takes the censoring weights as known.
by_finegray <- function(d) {
  rows <- finegray(Surv(entry, time, factor(status, 0:2)) ~ ., d, id = id, etype = "1", timefix = FALSE)
  fit <- coxph(Surv(fgstart, fgstop, fgstatus) ~ a + b, rows, weights = fgwt, cluster = id, control = exactly,
               model = TRUE)
  list(estimate = c(log_hazard(fit, data.frame(a = 0, b = 0), horizon)[1], coef(fit)), se = sqrt(diag(vcov(fit))))
}

by_crr <- function(d, x = cbind(d$a, d$b)) {
  fit <- crr(d$time, d$status, x, gtol = 1e-12)
  list(estimate = c(log(sum(fit$bfitj[fit$uftime <= horizon])), fit$coef), se = sqrt(diag(fit$var)))
}

aalen_johansen <- function(d) {
  curve <- summary(survfit(Surv(entry, time, factor(status, 0:2)) ~ 1, d, id = id), times = c(15, horizon))
  # With delayed entry survfit's standard error is a jackknife's, and prodlim's is the delta method's.
  table <- prodlim(Hist(time + 2, status, entry = entry + 2) ~ 1, d)
  places <- sindex(table$time, c(15, horizon) + 2)
  list(risk = curve$pstate[, 2:3], se = sapply(table$se.cuminc, `[`, places), jackknife = curve$std.err[, 2:3])
}

measures <- function(d, time) {
  scores <- Score(list(model = d$risk), Hist(time, status) ~ 1, d, times = time, cause = 1, summary = "ipa")
  wolbers <- pec::cindex(list(model = matrix(d$risk)), Hist(time, status) ~ 1, d, eval.times = time, cause = 1,
                         cens.model = "marginal", verbose = FALSE)
  list(auc = with(scores$AUC$score, c(AUC, se)), brier = with(scores$Brier$score[2], c(Brier, se)),
       scaled_brier = scores$Brier$score$IPA[2], c = wolbers$AppCindex$model)
}

values <- lapply(cases, function(d) list(finegray = by_finegray(d), aalen_johansen = aalen_johansen(d)))
values$untied <- c(values$untied, list(crr = by_crr(cases$untied)))
for (name in c("untied", "tied")) {
  # At a tied time censoring comes last. pec's weights do not take it so unless it is moved there.
  d <- transform(cases[[name]], time = time + (name == "tied") * (status == 0) / 10)
  values[[name]] <- c(values[[name]], measures(d, horizon + 0.25))
}

# Studies that lose a tenth, a half and two thirds of their participants before the horizon.
for (number in 1:3) {
  d <- timed_rows(FALSE, FALSE, n = c(400, 600, 1008)[number])
  d$status[d$status == 0] <- 2
  leaves <- ((d$id * 71) %% 1013 / 1013 + 1 / (d$id + 1013))^c(1, 1, 2)[number] * c(250, 50, 55)[number]
  d$status[leaves < d$time] <- 0
  d$time <- pmin(d$time, leaves)
  cut <- until(d, horizon)
  observed <- timepoints(cuminc(d$time, d$status), horizon)$est[1]
  values[[paste("study", number)]] <- c(measures(d, horizon), list(
    lost = mean(d$status == 0 & d$time < horizon), crr = by_crr(cut), slope = slope_at_horizon(d, horizon),
    oe = observed / mean(d$risk)
  ))
}
write_values(values, "../stats/expected/competing_risks.json")
