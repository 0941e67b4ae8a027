"""The package's one exception."""


class DetectorError(ValueError):
    """Arrays or options from which no sound result follows."""
