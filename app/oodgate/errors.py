"""Errors whose message names the cause and the fix, and whose `status` suits an HTTP answer."""


class OodgateError(Exception):
    """The base of all errors that oodgate raises on purpose.

    Args:
        message: What is wrong, and what to do about it.
        status: The HTTP status that suits the error, if not the class's usual one.
    """

    status = 422
    # `Gate.classify_many` yields errors among its verdicts, so `.accepted` works on both.
    accepted = False

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__(message)
        if status is not None:
            self.status = status


class ImageError(OodgateError):
    """One image cannot be read."""


class DataError(OodgateError):
    """A folder of images cannot support the fit or calibration asked for."""


class GateError(OodgateError):
    """A gate file cannot be read or written."""


class BackboneError(OodgateError):
    """The backbone cannot be found, loaded or run as it was fitted."""

    status = 500


def first_line(error: BaseException | str) -> str:
    """Cut a library's message short enough to stand inside one of our own."""
    lines = str(error).strip().splitlines()
    return lines[0][:160].rstrip(".:") if lines else type(error).__name__
