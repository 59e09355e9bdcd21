# The rows of tests/timed_rows.py, by arithmetic so that both languages build the same, and what the scripts share.
library(survival)

timed_rows <- function(tied, late, n = 400) {
  i <- 1:n
  d <- data.frame(id = i, a = (i * 37) %% 11 - 3, b = as.numeric((i * 7) %% 3 == 0))
  d$time <- ((i * 53) %% (n + 1) + 1 / (i + 1)) * 100 / n * exp(-0.15 * d$a - 0.5 * d$b)
  d$entry <- d$time * ((i * 29) %% 17) / 19
  if (tied) d[c("time", "entry")] <- floor(2 * d[c("time", "entry")]) / 2
  d$entry[!late | i %% 7 < 3 | d$entry >= d$time] <- -1
  kind <- (i * 13) %% 19 + 2 * d$b - (d$a > 2)
  d$status <- ifelse(kind < 9, 1, ifelse(kind < 14, 2, 0))
  d$event <- as.numeric(d$status == 1)
  d$lp <- -1.2 + 0.2 * d$a + 0.3 * d$b
  d$risk <- 1 - exp(-exp(d$lp))
  d$study <- i %/% 140
  d$weight <- (i * 11) %% 4 / 2 + 0.5
  d
}

cases <- list(untied = timed_rows(FALSE, FALSE), tied = timed_rows(TRUE, FALSE),
              untied_late = timed_rows(FALSE, TRUE), tied_late = timed_rows(TRUE, TRUE))
horizon <- 40
exactly <- coxph.control(eps = 1e-11, timefix = FALSE)

until <- function(d, end) {
  d[d$time > end, intersect(c("status", "event"), names(d))] <- 0
  d$time <- pmin(d$time, end)
  if (is.null(d$entry)) d else d[d$entry < d$time, ]
}

# ln H0 and its standard error.
log_hazard <- function(fit, at, time) {
  curve <- summary(survfit(fit, at), times = time)
  c(log(curve$cumhaz), curve$std.chaz / curve$cumhaz)
}

# Nested lists of numbers, as one line of JSON for each vector.
write_values <- function(values, path) {
  flat <- function(x, name) {
    if (!is.list(x)) return(sprintf('  "%s": [%s]', paste(name, collapse = " "), toString(sprintf("%.12g", x))))
    unlist(lapply(names(x), function(key) flat(x[[key]], c(name, key))))
  }
  writeLines(c("{", paste(flat(values, NULL), collapse = ",\n"), "}"), path)
}

# The slope of the state at the horizon on `lp`, weighted for censoring, with a sandwich at known weights.
slope_at_horizon <- function(d, horizon) {
  d$weight <- rttright(Surv(time, status > 0) ~ 1, d, times = horizon + 1e-9)
  d$y <- as.numeric(d$status == 1 & d$time <= horizon)
  d <- d[d$weight > 0, ]
  fit <- glm(y ~ lp, quasibinomial("cloglog"), d, weights = weight, control = list(epsilon = 1e-15, maxit = 99))
  c(coef(fit)[["lp"]], sqrt(sandwich::sandwich(fit)["lp", "lp"]))
}
