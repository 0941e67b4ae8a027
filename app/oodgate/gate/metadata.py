"""A gate's metadata: each field is one JSON text in the file's header."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from oodgate.backbone.spec import BackboneSpec
from oodgate.images.preprocessing import Preprocessing
from oodgate.options import NumberType


class DetectorOptions(BaseModel):
    """The detector that decides. `shrinkage` is that of the `precision` tensor."""

    name: str
    options: dict[str, Any]
    shrinkage: float
    shrinkage_given: bool


class HeadOptions(BaseModel):
    kind: Literal["discriminant", "backbone"]
    temperature: float = Field(gt=0)
    shrinkage: float | None = None


class CalibrationFigures(BaseModel):
    """How the threshold was set. `dtype` is the number type in which its scores were computed."""

    source: Literal["folds", "validation"]
    images: int
    dtype: NumberType
    tpr: float
    threshold: float = Field(description="With `per_class`, what one for all would be.")
    per_class: bool
    expected_tpr: float
    expected_tpr_interval: tuple[float, float]
    accuracy: float


class FitFigures(BaseModel):
    images_per_class: list[int]
    repeated_shots: bool
    backbone_saw_images: bool


class Metadata(BaseModel):
    labels: list[str] = Field(min_length=1)
    backbone: BackboneSpec
    preprocessing: Preprocessing
    detector: DetectorOptions
    head: HeadOptions
    calibration: CalibrationFigures
    fit: FitFigures


class GateInfo(Metadata):
    """What `inspect` and `/gate` show."""

    gate: str
    format_version: int
    features: int
