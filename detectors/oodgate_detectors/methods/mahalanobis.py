"""The Mahalanobis score."""

from dataclasses import dataclass

from oodgate_detectors.methods.mahalanobis_plus_plus import MahalanobisPlusPlus


@dataclass(frozen=True, eq=False)
class Mahalanobis(MahalanobisPlusPlus):
    """`-min_c (h - m_c)' P (h - m_c)`, on features of their own length."""

    name = "mahalanobis"
    unit = False
