"""The statistics and linear algebra that the detectors are built from."""
