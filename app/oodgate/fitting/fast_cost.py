"""What `--fast` or int8 gains and costs on the user's own images, against the plain backbone."""

import timeit
from collections import Counter

import numpy as np

from oodgate.backbone.spec import ResolvedBackbone
from oodgate.datasets.dataset import Dataset
from oodgate.features.extractor import Extractor, ImageFeatures
from oodgate.fitting.fast import in_turn
from oodgate.fitting.training_set import TrainingSet, numbered_groups
from oodgate.images.decode import Pixels, decode
from oodgate.runtime.interface import Runtime, device_of
from oodgate.runtime.start import start_pipeline
from oodgate_detectors import MahalanobisPlusPlus, Training, foresee

MOST_IMAGES, MOST_CLASSES = 1000, 40
TIMED_RUNS = 10


def cost_findings(
    plain: ResolvedBackbone,
    quick: ResolvedBackbone,
    extractor: Extractor,
    training_set: TrainingSet,
    *,
    progress: bool,
) -> list[tuple[str, str]]:
    """Compare the `quick` backbone, which `extractor` runs, with the `plain` one."""
    if quick is plain:
        return [("Fast", "nothing here can be made faster, so this is the plain backbone")]
    device = device_of(extractor.pipeline.runtime)
    reference = Extractor(
        start_pipeline(plain, device, "auto")[0], plain.backbone, progress=progress
    )
    sample = _sample(training_set)
    before = reference.extract(sample, logits=training_set.own_head)
    after = extractor.extract(sample, logits=training_set.own_head)

    def seconds(extractor: Extractor, found: ResolvedBackbone) -> float:
        image = decode(sample.samples[0].path, found.backbone.preprocessing)
        return extractor.pipeline.borrow_lane(lambda runtime: _seconds(runtime, image))

    gain = seconds(reference, plain) / seconds(extractor, quick)
    findings = [("Fast", f"the backbone runs {gain:.1f} times as fast as the plain one here")]
    if changes := _changes(before, after, training_set):
        findings.append(("Cost", f"{', '.join(changes)}, on {len(sample.samples)} images"))
    return findings


def _sample(training_set: TrainingSet) -> Dataset:
    """Images that the backbone has not learned, with enough of each class to fit on."""
    source = (training_set.val if training_set.backbone_saw_train else None) or training_set.train
    samples = in_turn(source.dataset.samples)
    if not training_set.own_head:
        sizes = Counter(sample.label for sample in samples)
        labels = [label for label, size in sizes.items() if size > 1][:MOST_CLASSES]
        samples = [sample for sample in samples if sample.label in labels] or samples
    return Dataset(source.dataset.root, samples[:MOST_IMAGES])


def _seconds(runtime: Runtime, image: Pixels) -> float:
    """Time one image. The quickest run is the one that the machine's other work disturbed least."""
    batch = np.stack([image] * runtime.max_batch)
    return min(timeit.repeat(lambda: runtime.run(batch), number=1, repeat=TIMED_RUNS)) / len(batch)


def _changes(before: ImageFeatures, after: ImageFeatures, training_set: TrainingSet) -> list[str]:
    def change(name: str, old: float, new: float) -> str:
        return f"{name} {new:.1%} (plain {old:.1%})"

    if training_set.own_head:
        classes = before.dataset.classes(training_set.labels)
        right = (np.mean(each.outputs.logits.argmax(axis=1) == classes) for each in (before, after))
        return [change("accuracy", *right)]
    classes = before.dataset.classes(before.dataset.labels)
    if np.bincount(classes).min() < 2:
        return []
    # The same folds for both, or their chance differences would drown the cost.
    folds = Training(before.outputs.features, classes, groups=numbered_groups(before)).folds.index
    old, new = (Training(each.outputs.features, classes, groups=folds) for each in (before, after))
    changes = [change("accuracy", _accuracy(old), _accuracy(new))]
    # Left-out classes are no strangers to a backbone that has learned them.
    if not training_set.backbone_saw_train:
        showings = [foresee(MahalanobisPlusPlus, each) for each in (old, new)]
        if rates := [showing.fpr for showing in showings if showing]:
            changes.append(change("near unknowns accepted", *rates))
    return changes


def _accuracy(training: Training) -> float:
    right = [rest.logits(rows).argmax(axis=1) == rows.labels for rest, rows in training.out_of_fold]
    return float(np.concatenate(right).mean())
