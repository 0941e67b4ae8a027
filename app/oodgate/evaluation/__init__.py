"""Measuring a gate on known and unknown images."""
