# A chain-binomial outbreak in a town of 2,000. Usage: Rscript model.R R0 DAYS_INFECTIOUS INITIAL SEED OUTPUT
arguments <- commandArgs(trailingOnly = TRUE)
r0 <- as.numeric(arguments[1])
days_infectious <- as.numeric(arguments[2])
infected <- as.integer(arguments[3])
set.seed(as.integer(arguments[4]))

people <- 2000
susceptible <- people - infected
cases <- integer(40)
for (day in seq_along(cases)) {
  cases[day] <- rbinom(1, susceptible, 1 - exp(-r0 / days_infectious * infected / people))
  susceptible <- susceptible - cases[day]
  infected <- infected + cases[day] - rbinom(1, infected, 1 / days_infectious)
}
write.csv(data.frame(day = seq_along(cases), cases = cases), arguments[5], row.names = FALSE)
