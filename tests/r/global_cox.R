# Stratified and frailty Cox models: Rscript global_cox.R DATA_FOLDER > tests/papers/expected/global_cox.csv
library(survival)
folder <- commandArgs(TRUE)[1]
bladder <- within(read.csv(file.path(folder, "bladder.csv")), {time <- surtime; y <- status == 1})
ist <- within(read.csv(file.path(folder, "ist.csv")), {
  time <- TD; y <- DIED; male <- (SEX == "M") * 1; alert <- (RCONSC == "F") * 1; tacs <- (STYPE == "TACS") * 1
})
in_ist <- c("AGE", "male", "alert", "RSBP", "tacs")
cases <- list(center = list(bladder, names(bladder)[5:13], c(365, 730, 1826)),
              COUNTRY = list(ist, in_ist, c(14, 180)), HOSPNUM = list(ist, in_ist, c(14, 180)))
rows <- list()
for (study in names(cases)) for (end in c(cases[[study]][[3]], Inf)) {
  d <- cases[[study]][[1]]
  terms <- cases[[study]][[2]]
  d$study <- d[[study]]
  fit <- function(by) coxph(reformulate(c(terms, by), "Surv(pmin(time, end), y * (time <= end))"), d)
  stratified <- fit("strata(study)")
  frailty <- coef(fit("frailty(study, distribution = 'gaussian')"))[terms]
  rows[[length(rows) + 1]] <- data.frame(study, end, term = terms, stratified = signif(coef(stratified), 6),
                                         se = signif(sqrt(diag(vcov(stratified))), 6), frailty = signif(frailty, 6))
}
write.csv(do.call(rbind, rows), row.names = FALSE)
