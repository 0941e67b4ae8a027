"""Relative Mahalanobis++ (Müller and Hein, ICML 2025)."""

from dataclasses import dataclass

from oodgate_detectors.methods.mahalanobis_plus_plus import MahalanobisPlusPlus
from oodgate_detectors.methods.relative_mahalanobis import RelativeMahalanobis


@dataclass(frozen=True, eq=False)
class RelativeMahalanobisPlusPlus(RelativeMahalanobis):
    """`d_0 - min d_c`, on `u`."""

    name = "relative-mahalanobis++"
    plain = MahalanobisPlusPlus
