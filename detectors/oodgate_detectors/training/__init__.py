"""The data that detectors are fitted on, and its division into folds."""
