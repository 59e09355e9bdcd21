# Expected values for tests/review. Run from the repository's root: Rscript tests/r/review.R DATA_FOLDER
suppressMessages({library(metafor); library(lme4); library(pROC); library(clubSandwich)})
options(digits = 9)
exact <- list(threshold = 1e-12)
show <- function(name, ...) cat(name, ":", format(c(...)), "\n")
example <- function(name) read.csv(sprintf("params/examples/invented_%s.csv", name))
wider <- function(..., term = 1) {
  fits <- lapply(c("knha", "z"), function(test) rma(..., test = test, control = exact))
  fit <- fits[[which.max(sapply(fits, function(f) f$ci.ub[term]))]]
  c(fit$b[term], fit$ci.lb[term], fit$ci.ub[term], max(sapply(fits, function(f) f$pval[term])), sqrt(fit$tau2), fit$I2)
}

# Meta-regressions, on metamisc's per-study values.
links <- read.csv("tests/papers/expected/review/review_by_study.csv")
for (case in list(c("euroscore", "c", "mean.age"), c("euroscore", "oe", "mean.age"),
                  c("euroscore", "oe", "multicentre"), c("framingham", "c", "mean_age"))) {
  d <- links[links$data == case[1] & links$measure == case[2], ]
  d$x <- read.csv(file.path(commandArgs(TRUE)[1], paste0(case[1], ".csv")))[[case[3]]]
  d <- na.omit(d)
  x <- if (is.logical(d$x)) d$x * 1 else c(scale(d$x))
  show(paste(case, collapse = " "), wider(d$link, d$link_se^2, mods = x, term = 2)[1:5])
}

# A rule: four studies by three strata, with zero cells and an empty stratum.
risk <- c(0.0135, 0.0651, 0.113)
n <- rbind(c(426, 397, 139), c(120, 210, 60), c(300, 280, 0), c(80, 150, 95))
o <- rbind(c(2, 17, 10), c(0, 25, 14), c(9, 30, 0), c(1, 6, 20))
shift <- sapply(1:4, function(j) coef(glm(cbind(o[j, ], n[j, ] - o[j, ]) ~ 1, binomial, offset = qlogis(risk))))
show("shifts", shift)
ratios <- function(name, p, o, n) {
  e <- escalc("RR", ai = p[n > 0], n1i = n[n > 0], ci = o[n > 0], n2i = n[n > 0])
  fixed <- rma(e$yi, e$vi, method = "EE")
  random <- wider(e$yi, e$vi)
  show(name, exp(c(fixed$b, fixed$ci.lb, fixed$ci.ub, random[1:3])), random[6])
}
p <- n * outer(rep(1, 4), risk)
adjusted <- n * plogis(outer(shift, qlogis(risk), "+"))
for (s in 1:3) ratios(paste("stratum", s), p[, s], o[, s], n[, s])
ratios("overall", rowSums(p), rowSums(o), rowSums(n))
for (s in 1:3) ratios(paste("adjusted", s), adjusted[, s], o[, s], n[, s])
study <- 1:4
show("poisson overall", exp(-fixef(glmer(rowSums(o) ~ 1 + (1 | study), family = poisson, offset = log(rowSums(p))))))
curve <- roc(rep(rep(1:0, each = 3), c(o[1, ], n[1, ] - o[1, ])), rep(rep(1:3, 2), c(o[1, ], n[1, ] - o[1, ])), quiet = TRUE)
show("c", auc(curve), sqrt(var(curve)))
show("hosmer-lemeshow", sum(resid(glm(cbind(o[1, ], n[1, ] - o[1, ]) ~ 0, binomial, offset = qlogis(risk)), "pearson")^2))

# Two stages across models, for ln O:E.
v <- example("validations")
v$z <- ave(v$sd_age, v$model, FUN = function(x) c(scale(x)))
v <- transform(v[!is.na(v$expected), ], y = log(events / expected), vi = 1 / events - 1 / n)
first <- function(mods) lapply(split(v, v$model), function(d) rma(y, vi, mods = mods, data = d, test = "adhoc", control = exact))
v$design <- relevel(factor(v$design), "cohort")
b <- do.call(rbind, lapply(first(~ design), function(f) coef(summary(f))["designcase-control", 1:2]))
show("case-control", wider(b$estimate, b$se^2)[1:3])
jointly <- function(y, covariances, terms) {
  term <- factor(rep(seq_len(terms), length(covariances)))
  id <- rep(seq_along(covariances), each = terms)
  rma.mv(y, bldiag(covariances), mods = ~ 0 + term, random = ~ term | id, struct = "UN")
}
lines <- first(~ z)
fit <- jointly(c(sapply(lines, coef)), lapply(lines, vcov), 2)
show("bivariate", fit$b[2], fit$se[2])

# A model from the literature.
own <- transform(example("participants"), age = age / 10, pressure = pressure / 10)
papers <- transform(example("coefficients"), b = log(odds_ratio), se = log(upper / lower) / 2 / qnorm(0.975))
terms <- c("age", "pressure", "smoker")
full <- glm(died ~ age + pressure + smoker, binomial, own, control = list(epsilon = 1e-14))
s <- vcov(full)[-1, -1]
multi <- papers[papers$adjusted == "yes", ]
borrowed <- lapply(split(multi$se, multi$study), function(se) cov2cor(s) * outer(se, se))
pooled <- function(rows, b, se) coef(rma(c(rows$b, b), sei = c(rows$se, se), control = exact))
show("univariate", sapply(terms, function(t) pooled(multi[multi$term == t, ], coef(full)[t], sqrt(s[t, t]))))
slopes <- coef(jointly(c(multi$b, coef(full)[-1]), c(borrowed, list(s)), 3))
x <- model.matrix(full)
show("multivariate", coef(glm(died ~ 1, binomial, own, offset = x[, -1] %*% slopes)), slopes)
prior <- jointly(multi$b, borrowed, 3)
loss <- function(b) mahalanobis(b[-1], coef(prior), prior$G + vcov(prior)) / 2 - sum(dbinom(own$died, 1, plogis(x %*% b), log = TRUE))
mode <- nlm(loss, coef(full), gradtol = 1e-10)$estimate
show("bayesian", mode, sqrt(diag(solve(optimHess(mode, loss)))))
show("adaptation", sapply(terms, function(t) {
  single <- coef(summary(glm(own$died ~ own[[t]], binomial, control = list(epsilon = 1e-14))))[2, ]
  pooled(papers[papers$adjusted == "no" & papers$term == t, ], single[1], single[2]) + coef(full)[t] - single[1]
}))

# Rows in papers. Containment gives t on the number of papers less 1.
nested <- function(d, ...) {
  d$row <- seq_len(nrow(d))
  rma.mv(y, vi, random = ~ 1 | study / row, data = d, test = "t", dfs = "contain", ...)
}
summarised <- function(f) c(f$b, f$ci.lb, f$ci.ub, sqrt(f$sigma2))
tz <- with(read.csv(file.path(commandArgs(TRUE)[1], "tzoulaki.csv")), {
  c <- AUC.orig
  newcombe <- (1 + (N / 2 - 1) * ((1 - c) / (2 - c) + c / (1 + c))) / (N.events * (N - N.events) * c * (1 - c))
  limits <- ((qlogis(AUC.orig.CIu) - qlogis(AUC.orig.CIl)) / 2 / qnorm(0.975))^2
  data.frame(study = PubmedID, y = qlogis(c), vi = ifelse(is.na(limits), newcombe, limits))
})
fit <- summarised(nested(tz))
show("tzoulaki", plogis(fit[1:3]), fit[4:5])

d <- transform(read.csv("tests/review/papers.csv"), y = qlogis(c), vi = (c_se / c / (1 - c))^2, z = c(scale(age)))
fit <- nested(d)
show("papers", summarised(fit), fit$se)
show("papers, I2", 100 * sum(fit$sigma2) / (sum(fit$sigma2) + rma(y, vi, data = d)$vt))
show("papers, weights", (weights(fit, type = "rowsum") / 100)[1:4])
show("papers, without the second", nested(d[d$study != "Paper 2", ])$b)
for (group in split(d, d$design)) show(group$design[1], nested(group)$b)
# CR2 of the least-squares fit to rows that the model's covariance has whitened.
robust <- function(fit) {
  whiten <- solve(t(chol(vcov(fit, type = "obs"))))
  plain <- lm(I(whiten %*% d$y) ~ 0 + I(whiten %*% fit$X))
  test <- coef_test(plain, vcov = "CR2", cluster = d$study)[2, ]
  c(fit$b[2], fit$se[2], sqrt(fit$sigma2), test$SE, test$df, test$p_Satt)
}
show("papers, age", robust(nested(d, mods = ~ z)))
show("papers, design", robust(nested(d, mods = ~ design)))
size <- with(d, events * (n - events) / n)
by_size <- transform(d, vi = median(vi * size) / size)
show("papers, funnel", nested(by_size, mods = ~ sqrt(vi))$b[2])
averages <- aggregate(escalc(yi = y, vi = vi, data = d), cluster = study, struct = "ID")
shared <- sapply(split(d$vi, d$study)[averages$study], function(v) sum(v^-0.5) / sum(1 / v))
show("papers, common effect", unlist(rma(averages$yi, sei = shared, method = "EE")[c("b", "ci.lb")]))
d <- transform(d, row = seq_len(nrow(d)), few = events %/% 20)
fit <- glmer(few ~ 1 + (1 | study) + (1 | row), d, poisson, offset = log(expected / 20))
show("papers, poisson", fixef(fit), sqrt(vcov(fit)[1]), sqrt(sum(unlist(VarCorr(fit)))))

# Published models of which the first three are from one paper.
multi$paper <- ifelse(multi$study %in% paste("Paper", 1:3), "First", multi$study)
show("univariate, shared paper", sapply(terms, function(t) with(multi[multi$term == t, ],
  nested(data.frame(study = c(paper, "own"), y = c(b, coef(full)[t]), vi = c(se^2, s[t, t])))$b)))
