"""The answer for one image."""

from typing import Literal

from pydantic import BaseModel, Field


class Candidate(BaseModel):
    label: str
    probability: float


class Verdict(BaseModel):
    """A label, and whether the image is familiar enough for that label to be believed."""

    label: str = Field(description="The most probable class, also for a rejected image.")
    score: float = Field(description="The detector's score; higher is more familiar.")
    decision: Literal["accept", "reject"] = Field(description="accept when score >= threshold.")
    threshold: float
    detector: str
    p_value: float = Field(description="The share of known images that score this low or lower.")
    confidence: float = Field(description="The label's calibrated probability.")
    scores: dict[str, float]
    top: list[Candidate] = Field(description="Up to five classes, most probable first.")
    gate: str = Field(description="The start of the gate's checksum.")

    @property
    def accepted(self) -> bool:
        """Whether the decision is `accept`."""
        return self.decision == "accept"

    def __bool__(self) -> bool:
        return self.accepted
