"""Bytes to features: decoding, preprocessing, the backbone and its runtimes."""
