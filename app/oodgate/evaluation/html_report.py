"""An evaluation as one HTML file that loads nothing and runs no script."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from oodgate.errors import OodgateError
from oodgate.evaluation import charts, tables
from oodgate.evaluation.figures import Evaluation
from oodgate.files import check_folder, replacing
from oodgate.fitting.scored_images import ScoredImages
from oodgate.gate.describe import describe
from oodgate.gate.gate import Gate
from oodgate.gate.metadata import GateInfo
from oodgate.images.decode import open_upright
from oodgate.options import argument
from oodgate.terminal import printable

MISTAKES_SHOWN = 12
THUMBNAIL_SIDE = 160


class Mistake(NamedTuple):
    path: str
    truth: str
    label: str
    score: float
    jpeg: str


def check_destination(path: Path) -> None:
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise OodgateError(
            f"{path} exists and is not an HTML file: give {argument('report')} another name"
        )
    check_folder(path, "report")


def write_report(
    path: Path, gate: Gate, figures: Evaluation, known: ScoredImages, unknown: list[ScoredImages]
) -> None:
    info = gate.info
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["printable"] = printable
    page = environment.get_template("report.html").render(
        figures=figures,
        tables=tables,
        facts=describe(info),
        per_class=info.calibration.per_class,
        histograms=charts.histograms(
            [known, *unknown], gate.thresholds.own, per_class=info.calibration.per_class
        ),
        curves=[charts.roc_outline(known, each) for each in unknown],
        rejected=_worst([known], gate, accepted=False),
        accepted=_worst(unknown, gate, accepted=True),
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _worst(sets: Sequence[ScoredImages], gate: Gate, *, accepted: bool) -> list[Mistake]:
    """Return the images with this decision that lie farthest from the threshold."""
    found, thresholds = [], gate.thresholds.own
    for each in sets:
        rows = np.flatnonzero(each.accepted(thresholds) == accepted)
        reach = np.abs(each.margins(thresholds))
        found += [(reach[r], each, r) for r in rows[np.argsort(-reach[rows])[:MISTAKES_SHOWN]]]
    found.sort(key=lambda item: -item[0])
    return [_mistake(each, row, gate.info) for _, each, row in found[:MISTAKES_SHOWN]]


def _mistake(scored: ScoredImages, row: int, info: GateInfo) -> Mistake:
    sample, file = scored.dataset.samples[row], io.BytesIO()
    open_upright(sample.path, info.preprocessing, THUMBNAIL_SIDE).save(file, "JPEG", quality=80)
    label, jpeg = info.labels[scored.predicted[row]], base64.b64encode(file.getvalue()).decode()
    return Mistake(str(sample.path), sample.label, label, float(scored.scores[row]), jpeg)
