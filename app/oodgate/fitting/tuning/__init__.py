"""Adapting the backbone to the images of a fit: a smaller input, tuned last layers, and int8."""
