"""`classify` with the backbone on a Ray cluster. The verdicts are still reached here."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from oodgate.errors import ImageError, OodgateError
from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.offline.cluster import Cluster
from oodgate.offline.forward import Hashed, Outcome
from oodgate.offline.hashing import content_hashes
from oodgate.vision.backbone import Backbone


def classify_on_cluster(
    address: str, gate: Gate, backbone: Backbone, files: Sequence[Path], tpr: float | None
) -> Iterator[Verdict | OodgateError]:
    """What `gate.classify_many` gives."""
    cluster = Cluster(address, gate.pipeline, backbone)
    thresholds = gate.scorer.thresholds(tpr)

    def judge(outcome: Outcome) -> Verdict | OodgateError:
        if isinstance(outcome, OodgateError):
            return outcome
        try:
            return gate.scorer.verdict(outcome, thresholds)
        except OodgateError as error:
            return error

    # Hashed, because a node may hold another file under the same path.
    hashed = [
        file if isinstance(known, ImageError) else Hashed(file, known)
        for file, known in zip(files, content_hashes(files), strict=True)
    ]
    return map(judge, cluster.forward(hashed, logits=gate.info.head.kind == "backbone"))
