"""A detector's options are the keyword parameters of its `fit`, checked against their types."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, get_args, get_origin

from oodgate_detectors.errors import DetectorError


class Between(NamedTuple):
    """The lowest and highest value that a numeric option may take."""

    low: float
    high: float


Count: TypeAlias = Annotated[int, Between(1, 10**9)]
Share: TypeAlias = Annotated[float, Between(0, 1)]
Percentile: TypeAlias = Annotated[float, Between(0, 100)]


def option_parameters(fit: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(fit).parameters
    return {name: each for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY}


def check_options(name: str, fit: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return every option of `fit`, converted to its type, with defaults for those not given."""
    parameters = option_parameters(fit)
    if foreign := sorted(given.keys() - parameters.keys()):
        choices = f"its options are {', '.join(parameters)}" if parameters else "it has none"
        raise DetectorError(f"{name} has no option {foreign[0]!r}: {choices}")
    return {
        key: check_value(f"{name}'s {key}", given.get(key, each.default), each.annotation)
        for key, each in parameters.items()
    }


def check_value(subject: str, value: Any, hint: Any) -> Any:
    """Convert a value to the type `hint`, or raise a DetectorError that names `subject`.

    `hint` is a Literal, or a number annotated with `Between`. If it allows None, "auto" means None.
    """
    if get_origin(hint) is Literal:
        if value not in get_args(hint):
            raise DetectorError(f"{subject} must be {' or '.join(get_args(hint))}, not {value!r}")
        return value
    optional = type(None) in get_args(hint)
    if optional and value in (None, "auto"):
        return None
    kind, (low, high) = get_args(get_args(hint)[0] if optional else hint)
    try:
        number = float(value)
        if low <= number <= high and kind(number) == number:
            return kind(number)
    except (TypeError, ValueError):
        pass
    wanted = ("auto or " if optional else "") + ("a whole number" if kind is int else "a number")
    raise DetectorError(f"{subject} must be {wanted} from {low} to {high}, not {value!r}")
