"""The association test, classification metrics, confidence intervals, sampling and weighting."""
