"""A gate's metadata: each field is one JSON text in the file's header."""

from typing import Literal

from pydantic import BaseModel, Field

from oodgate.options import FloatType
from oodgate.vision.backbone import BackboneSpec
from oodgate.vision.preprocessing import Preprocessing

DETECTOR = "mahalanobis++"


class DetectorOptions(BaseModel):
    name: str = DETECTOR
    shrinkage: float
    openmax_alpha: int = Field(ge=1)


class HeadOptions(BaseModel):
    kind: Literal["discriminant", "backbone"]
    temperature: float = Field(gt=0)
    shrinkage: float | None = None


class CalibrationFigures(BaseModel):
    """What the threshold came from. `dtype` is the float type whose noise it has seen."""

    source: Literal["folds", "validation"]
    images: int
    dtype: FloatType
    tpr: float
    threshold: float
    expected_tpr: float
    expected_tpr_interval: tuple[float, float]
    accuracy: float


class FitFigures(BaseModel):
    images_per_class: list[int]
    repeated_shots: bool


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
