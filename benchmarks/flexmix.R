# Time flexmix: Rscript flexmix.R DATA.csv CLASSES STARTS TOLERANCE ITERATIONS
# Prints the seconds and the log likelihood. Its tolerance is relative to the log likelihood.
suppressMessages(library(flexmix))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
settings <- as.numeric(arguments[-1])
formula <- reformulate(setdiff(names(data), "y1"), "y1")
set.seed(0)
time <- system.time(
  fit <- stepFlexmix(
    formula, data = data, k = settings[1], nrep = settings[2], verbose = FALSE,
    model = FLXMRglm(family = "poisson"),
    control = list(tolerance = settings[3], iter.max = settings[4], minprior = 0)
  )
)
cat(sprintf("%.3f %.6f\n", time[["elapsed"]], fit@logLik))
