# Seconds for Cox and Fine-Gray fits and for concordance, a line each: Rscript survival_speed.R DATA HORIZON
#
# DATA holds doubles, column by column: time, status (2 is a competing event), lp and five predictors.
suppressMessages({library(survival); library(mets); library(cmprsk)})
args <- commandArgs(trailingOnly = TRUE)
d <- as.data.frame(matrix(readBin(args[1], "double", file.size(args[1]) / 8), ncol = 8))
names(d) <- c("time", "status", "lp", letters[1:5])
d$event <- d$status == 1
horizon <- as.numeric(args[2])
show <- function(task, package, work) cat(task, package, system.time(work)[["elapsed"]], "\n")

show("cox", "survival", {
  fit <- coxph(Surv(time, event) ~ a + b + c + d + e, d, model = TRUE, timefix = FALSE)
  summary(survfit(fit, data.frame(a = 0, b = 0, c = 0, d = 0, e = 0)), times = horizon)
})
show("c", "survival", {
  concordance(Surv(time, event) ~ lp, d, reverse = TRUE, timefix = FALSE)
  concordance(Surv(time, event) ~ lp, d, reverse = TRUE, timewt = "n/G2", ymax = horizon, timefix = FALSE)
})
# mets takes linear time. crr, and finegray with coxph, take quadratic time or memory.
show("fine_gray", "mets", cifreg(Event(time, status) ~ a + b + c + d + e, d, cause = 1, propodds = NULL))
if (nrow(d) <= 1e4) show("fine_gray", "cmprsk", crr(d$time, d$status, d[letters[1:5]]))
