# Writes the invented files in tests/data/r_files. Run from the repository's root.
library(haven)
library(survival)
at <- function(name) file.path("tests/data/r_files", name)

d <- data.frame(id = 1:4, age = c(50.5, 61, NA, 70), dead = c(TRUE, FALSE, NA, TRUE))
d$city <- c("Z\u00fcrich", iconv("Malm\u00f6", "UTF-8", "latin1"), NA, "Oslo")
d$as_text <- as.character(c(7L, NA, 9L, 10L))
d$sorted <- sort(c(4, 2, 3, 1))
d$smoke <- labelled(c(1, 2, 3, 1), c(Never = 1, Current = 2, Former = 3), label = "Smoking")
d$sex <- labelled(c("m", "f", "f", "m"), c(Male = "m", Female = "f"))
d$user_na <- labelled_spss(c(1, 8, 2, 97), c(Low = 1, High = 2, Refused = 8), na_values = 8, na_range = c(90, Inf))
d$tagged <- labelled(c(1, tagged_na("a"), NA, 2), c(Low = 1, High = 2, Refused = tagged_na("a")))
d$weight <- c(70, 80, 90, 100)
Hmisc::label(d$weight) <- "Body weight"
d$grade <- factor(c("low", "high", "low", NA), c("low", "high"))
Hmisc::label(d$grade) <- "Tumour grade"
d$foreign <- structure(c(1, 2, 2, 1), value.labels = c(Urban = 2, Rural = 1))
d$platelets <- bit64::as.integer64(c(150, 400, NA, -1))
d$long_id <- bit64::as.integer64(c("1152921504606846977", "1152921504606846978", NA, "1152921504606846977"))
d$z <- scale(c(1, 2, 3, NA))
d$S <- Surv(c(5, 6, 7, 8), c(1, 0, 1, 0))
d$with_na <- addNA(factor(c("a", NA, "b", "a")))
d$nested <- data.frame(x = 4:1)
d$visit <- as.Date(c(-9, 18262, NA, 18263), origin = "1970-01-01")
d$listed <- list(1, 1:2, "a", NULL)
d$complex <- complex(real = 1:4, imaginary = 1)
d$bytes <- as.raw(1:4)
saveRDS(d, at("columns.rds"))
saveRDS(d, at("columns_version_2.rds"), version = 2, compress = "bzip2")

base <- data.frame(age = c(50, 61, 58, 70, 66), dead = c(0, 1, 0, 0, 1))
a_fit <- glm(dead ~ age, binomial, base)
a_function <- compiler::cmpfun(function(x, ...) for (i in x) if (i > 1) sum(x, i) else sum(x, i))
a_class <- getClass("numeric")
a_place <- list2env(list(package = as.environment("package:stats"), base = .BaseNamespaceEnv, sum = sum))
delayedAssign("promised", 1 + 1, assign.env = a_place)
save(a_fit, a_function, a_class, a_place, base, file = at("workspace.RData"), compress = "xz")
save(base, d, file = at("two_frames.RData"))

measured <- data.frame(
  stay = units::set_units(c(12, 48, NA), hours),
  weight = units::set_units(c(70, 80, 90), kg),
  rate = units::set_units(c(1, 2, 3), h / week)
)
saveRDS(measured, at("units.rds"))

# Of 40 men 30 died, and of 40 women 10.
sex <- labelled(rep(1:2, each = 40), c(Female = 1, Male = 2))
saveRDS(data.frame(sex, dead = rep(c(1, 0, 1, 0), c(10, 30, 30, 10))), at("female_first.rds"))
