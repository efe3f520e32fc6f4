# Time flexmix: Rscript flexmix.R DATA.csv CLASSES STARTS TOLERANCE ITERATIONS
# Prints the seconds and the log likelihood. Its tolerance is relative to the log likelihood.
suppressMessages(library(flexmix))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[1])
settings <- as.numeric(arguments[-1])
panel <- "person" %in% names(data)  # a Gaussian growth model, with one class for each person
terms <- paste(setdiff(names(data), c("y1", "person")), collapse = " + ")
formula <- as.formula(paste("y1 ~", terms, if (panel) "| person"))
set.seed(0)
time <- system.time(
  fit <- stepFlexmix(
    formula, data = data, k = settings[1], nrep = settings[2], verbose = FALSE,
    model = FLXMRglm(family = if (panel) "gaussian" else "poisson"),
    control = list(tolerance = settings[3], iter.max = settings[4], minprior = 0)
  )
)
cat(sprintf("%.3f %.6f\n", time[["elapsed"]], fit@logLik))
