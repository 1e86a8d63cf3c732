# Usage: Rscript mice.R IN.csv OUT.csv METHOD M SEED
# Columns named f1, f2... are factors. Prints the processor seconds that mice took.
suppressMessages({library(mice); library(ranger); library(rpart); library(nnet)})
args <- commandArgs(trailingOnly = TRUE)
options(ranger.num.threads = 1)
table <- read.csv(args[1])
factors <- startsWith(names(table), "f")
table[factors] <- lapply(table[factors], factor)
method <- if (args[3] == "default") NULL else args[3]
spent <- system.time(
  fit <- mice(table, m = as.integer(args[4]), method = method, seed = as.integer(args[5]),
              printFlag = FALSE, remove.collinear = FALSE)
)
write.csv(complete(fit, "long")[names(table)], args[2], row.names = FALSE)
cat(spent[["user.self"]] + spent[["sys.self"]])
