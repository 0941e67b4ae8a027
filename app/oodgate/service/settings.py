"""The service's settings: command-line options over `OODGATE_*` variables over defaults."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from oodgate.errors import OodgateError
from oodgate.options import Device, Dtype


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OODGATE_", env_ignore_empty=True, frozen=True)

    gate: Path | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    device: Device = "auto"
    dtype: Dtype = "auto"
    max_body_bytes: PositiveInt = 100 * 2**20
    max_batch_images: PositiveInt = 256

    @classmethod
    def with_options(cls, **options: Any) -> Self:
        """Options that are None were not given."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise OodgateError(
                f"the setting {name} (OODGATE_{name.upper()}) cannot be {problem['input']!r}: "
                f"{problem['msg']}"
            ) from error
