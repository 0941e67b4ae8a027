"""The HTTP routes, and the checks that every request passes."""
