"""A gate in a few lines of text."""

from oodgate.gate.metadata import GateInfo
from oodgate.terminal import listing


def describe(info: GateInfo) -> list[tuple[str, str]]:
    calibration, preprocessing = info.calibration, info.preprocessing
    held_out = "out of fold" if calibration.source == "folds" else "on separate images"
    head = "the backbone's own head" if info.head.kind == "backbone" else "a fitted linear head"
    options = {"shrinkage": info.detector.shrinkage} | info.detector.options
    settings = ", ".join(f"{key} {value}" for key, value in options.items() if value is not None)
    threshold = "one for each class" if calibration.per_class else f"{calibration.threshold:.5g}"
    low, high = calibration.expected_tpr_interval
    return [
        ("Gate", f"{info.gate}, format version {info.format_version}"),
        (
            "Backbone",
            f"{info.backbone.name}{' (tuned)' * bool(info.backbone.tuning_digest)}, "
            f"{preprocessing.width} x {preprocessing.height} px, "
            f"{info.features} features, {calibration.dtype}" + " (CPU only)" * info.backbone.int8,
        ),
        ("Classes", f"{len(info.labels)}: {listing(info.labels)}"),
        ("Images", f"{sum(info.fit.images_per_class)} fitted"),
        ("Accuracy", f"{calibration.accuracy:.1%} {held_out}, with {head}"),
        ("Detector", f"{info.detector.name}, {settings}"),
        (
            "Threshold",
            f"{threshold} for {100 * calibration.tpr:g}% TPR, "
            f"from {calibration.images} scores {held_out}",
        ),
        ("Expected TPR", f"{calibration.expected_tpr:.1%} (95% interval {low:.1%} to {high:.1%})"),
    ]
