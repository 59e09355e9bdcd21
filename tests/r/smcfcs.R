# Within-study imputation by smcfcs: the reference for curves and interactions, and for their speed.
# Usage: python -m tests.benchmarks.imputation FOLDER, then Rscript smcfcs.R FOLDER imputations output.csv
# It prints the seconds that imputing took, for each file in FOLDER.
# smcfcs.csv was written by smcfcs 1.7.1 with 30 imputations.
suppressMessages({library(smcfcs); library(survival)})
arguments <- commandArgs(trailingOnly = TRUE)
m <- as.integer(arguments[2])
set.seed(1)

results <- list()
for (path in list.files(arguments[1], "^(quadratic|interaction).*csv$", full.names = TRUE)) {
  scenario <- sub(".csv", "", basename(path), fixed = TRUE)
  data <- read.csv(path)
  censored <- "years" %in% names(data)
  formula <- paste(if (censored) "Surv(years, died)" else "died", "~",
                   if (startsWith(scenario, "quadratic")) "x + I(x^2) + age + smoker" else "x + age + smoker + x:age")
  seconds <- 0
  for (study in unique(data$study)) {
    own <- data[data$study == study, names(data) != "study"]
    method <- ifelse(names(own) == "x", "norm", ifelse(names(own) == "smoker", "logreg", ""))
    seconds <- seconds + system.time(capture.output(
      imputed <- smcfcs(own, if (censored) "coxph" else "logistic", formula, method, m = m, numit = 10)
    ))[["elapsed"]]
    fits <- lapply(imputed$impDatasets, function(copy) {
      if (censored) coxph(as.formula(formula), copy, ties = "breslow") else glm(as.formula(formula), binomial, copy)
    })
    estimates <- tail(sapply(fits, coef), 4)
    variances <- tail(sapply(fits, function(fit) diag(vcov(fit))), 4)
    results[[paste(scenario, study)]] <- data.frame(
      scenario, study, term = rownames(estimates), estimate = signif(rowMeans(estimates), 6),
      within = signif(rowMeans(variances), 6), between = signif(apply(estimates, 1, var), 6))
  }
  cat(scenario, seconds, "\n")
}
write.csv(do.call(rbind, results), arguments[3], row.names = FALSE)
