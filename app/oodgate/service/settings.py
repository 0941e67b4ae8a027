"""The service's settings. An argument overrides its `OODGATE_*` variable."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    ByteSize,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from oodgate.errors import OodgateError
from oodgate.options import Device, Dtype

MIB = 2**20


class AppSettings(BaseSettings):
    """The settings of one app, whichever server runs it."""

    model_config = SettingsConfigDict(env_prefix="OODGATE_", env_ignore_empty=True, frozen=True)

    gate: Path | None = None
    device: Device = "auto"
    dtype: Dtype = "auto"
    model_name: str = Field("oodgate", pattern=r"^[\w.-]+$")

    max_body_bytes: ByteSize = Field(ByteSize(100 * MIB), gt=0)
    max_batch_images: PositiveInt = 256
    max_queue_requests: PositiveInt | None = None
    max_queue_images: PositiveInt = 1024
    max_queue_bytes: ByteSize = Field(ByteSize(128 * MIB), gt=0)
    upload_seconds: float = Field(60, gt=0, allow_inf_nan=False)

    reload_seconds: float = Field(1, ge=0, allow_inf_nan=False)
    root_path: str = Field("", pattern=r"^[A-Za-z0-9._~/-]*$")

    api_key: SecretStr | None = None
    open_metrics: bool = False
    rejects_dir: Path | None = None
    rejects_max_bytes: ByteSize = Field(ByteSize(1024 * MIB), gt=0)
    baseline_reject_rate: float | None = Field(None, ge=0, le=1)

    @field_validator("root_path")
    @classmethod
    def _with_one_slash(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @field_validator("api_key")
    @classmethod
    def _without_line_end(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        # A secret that comes from a file usually ends in a newline, which a header cannot.
        if not (text := key.get_secret_value().strip()):
            raise ValueError("a key cannot be blank")
        return SecretStr(text)

    @classmethod
    def with_options(cls, **options: Any) -> Self:
        """Check the settings. An option that is None takes its variable or its default."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            raise OodgateError(
                f"the setting {name} (OODGATE_{name.upper()}) cannot be {problem['input']!r}: "
                f"{problem['msg']}"
            ) from error


class Settings(AppSettings):
    """Adds the settings of the server that `oodgate serve` runs."""

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    workers: PositiveInt = 1
    keep_alive_seconds: PositiveInt = 75
    drain_seconds: NonNegativeInt = 2
    forwarded_allow_ips: str = "127.0.0.1,::1"
    log_level: Literal["info", "warning", "error"] = "info"

    @field_validator("log_level", mode="before")
    @classmethod
    def _in_any_case(cls, level: str) -> str:
        return level.lower()
