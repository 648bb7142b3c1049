# Writes trial.json: commands on examples/breast_trial, and R's figures for them on the pooled records.
# Run it from the repository's root. It needs the packages survival, sandwich, metafor and jsonlite.
library(survival)
library(splines)

sites <- c("north", "south", "west")
d <- do.call(rbind, lapply(sites, function(site)
  cbind(read.csv(file.path("examples/breast_trial", site, "patients.csv")), site = site)))
d$entered <- as.Date(d$entered)
d$days <- as.numeric(as.Date(d$last_seen) - d$entered)
d$weight <- 1 + d$age / 50
year <- function(date) as.integer(format(date, "%Y"))
derived <- c("--derive", "days = last_seen - entered", "--derive", "weight = 1 + age / 50")

cases <- list()
case <- function(command, ...) {
  figures <- lapply(list(...), function(values) I(as.numeric(values)))
  cases[[length(cases) + 1]] <<- list(command = c(command, derived), figures = figures)
}
model <- function(command, fit, V = vcov(fit))
  case(c("glm", command), estimate = coef(fit), std_error = sqrt(diag(V)), covariance = V)
logistic <- function(formula, data = d) glm(formula, binomial, data, control = list(epsilon = 1e-14))
hc0 <- function(fit) sandwich::vcovHC(fit, "HC0")

groups <- split(d, d$arm)
tests <- list(t.test(age ~ arm, d), t.test(size ~ arm, d), chisq.test(table(d$grade, d$arm)))
smd <- function(x) abs(diff(tapply(x, d$arm, mean))) / sqrt(mean(tapply(x, d$arm, var)))
shares <- prop.table(table(d$grade, d$arm), 2)[-1, ]
pooled <- (diag(rowSums(shares)) - shares %*% t(shares)) / 2
gap <- shares[, 1] - shares[, 2]
case(c("describe", "--by", "arm", "age", "size", "grade"),
  mean = c(tapply(d$age, d$arm, mean), tapply(d$size, d$arm, mean)),
  sd = c(tapply(d$age, d$arm, sd), tapply(d$size, d$arm, sd)),
  counts = t(table(d$grade, d$arm)), smd = c(smd(d$age), smd(d$size), sqrt(gap %*% solve(pooled, gap))),
  statistic = sapply(tests, `[[`, "statistic"), p_value = sapply(tests, `[[`, "p.value"))
anova <- oneway.test(age ~ grade, d, var.equal = TRUE)
case(c("describe", "--by", "grade", "age"), statistic = anova$statistic, p_value = anova$p.value)
case(c("table", "grade", "arm"), counts = t(table(d$grade, d$arm)))
case(c("table", "band", "--derive", "band = cut(age, c(0, 45, 60, Inf))"), counts = table(cut(d$age, c(0, 45, 60, Inf))))
case(c("hist", "age", "--edges", "20,45,55,65,80"), counts = table(cut(d$age, c(20, 45, 55, 65, 80))))

fit <- logistic(relapsed ~ arm + age + log(nodes))
model(c("relapsed ~ arm + age + log(nodes)", "--family", "binomial", "--robust"), fit, hc0(fit))
case(c("glm", "relapsed ~ arm + age + log(nodes)", "--family", "binomial", "--exponentiate"),
  estimate = exp(coef(fit)), lower = exp(confint.default(fit)[, 1]), upper = exp(confint.default(fit)[, 2]))
fit <- lm(size ~ age + grade, d, weights = weight)
model(c("size ~ age + grade", "--weights", "weight", "--robust"), fit, hc0(fit))
model(c("nodes ~ size + grade", "--family", "quasipoisson"),
  glm(nodes ~ size + grade, quasipoisson, d, control = list(epsilon = 1e-14)))
model(c("relapsed ~ arm + site", "--family", "binomial"), logistic(relapsed ~ arm + site))
model(c("size ~ ns(age, knots = c(45, 60), Boundary.knots = c(35, 70))"),
  lm(size ~ ns(age, knots = c(45, 60), Boundary.knots = c(35, 70)), d))
model(c("size ~ ns(age, df = 3)", "--release", "rows"), lm(size ~ ns(age, df = 3), d))
model(c("days ~ year(entered) + ifelse(size > 25, 1, 0)", "--subset", "age >= 45 & grade %in% c('II', 'III') & entered < '1988-01-01'"),
  lm(days ~ year(entered) + ifelse(size > 25, 1, 0), d, age >= 45 & grade %in% c("II", "III") & entered < "1988-01-01"))

model(c("Surv(days, relapsed) ~ arm + size + strata(menopause)", "--family", "cox"),
  coxph(Surv(days, relapsed) ~ arm + size + strata(site, menopause), d))
for (ties in c("efron", "breslow")) for (robust in c(FALSE, TRUE)) {
  flags <- c("--family", "cox", "--ties", ties, if (robust) "--robust")
  model(c("Surv(days, relapsed) ~ arm + grade", "--weights", "weight", flags),
    coxph(Surv(days, relapsed) ~ arm + grade + strata(site), d, weights = weight, ties = ties, robust = robust))
  model(c("Surv(365 * age, 365 * age + days, relapsed) ~ arm + size", flags),
    coxph(Surv(365 * age, 365 * age + days, relapsed) ~ arm + size + strata(site), d, ties = ties, robust = robust,
      id = seq_len(nrow(d))))
}

fits <- lapply(split(d, d$site), function(part) coef(summary(logistic(relapsed ~ arm + size, part))))
pools <- lapply(1:3, function(term)
  metafor::rma(sapply(fits, `[`, term, 1), sei = sapply(fits, `[`, term, 2), method = "DL"))
of <- function(name) sapply(pools, `[[`, name)
case(c("glm", "relapsed ~ arm + size", "--family", "binomial", "--by-site"),
  estimate = c(sapply(fits, function(fit) fit[, 1]), of("beta")), std_error = c(sapply(fits, function(fit) fit[, 2]), of("se")),
  tau_squared = of("tau2"), i_squared = of("I2") / 100, q = of("QE"), q_p_value = of("QEp"))

curves <- lapply(groups, function(group) summary(survfit(Surv(days, relapsed) ~ 1, group)))
from <- function(name, first) unlist(Map(function(curve, first) c(first, curve[[name]]), curves, first))
rank <- survdiff(Surv(days, relapsed) ~ arm, d)
case(c("survival", "Surv(days, relapsed) ~ arm", "--release", "rows"), time = from("time", 0), survival = from("surv", 1),
  lower = from("lower", 1), upper = from("upper", 1), at_risk = from("n.risk", sapply(groups, nrow)),
  statistic = rank$chisq, p_value = rank$pvalue)

lines <- sapply(cases, jsonlite::toJSON, digits = I(10))
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "tests/it/library/trial.json")
