"""`--fast` and `--dtype int8`: a quicker form of a backbone to fit through."""

import logging
import re
import timeit
from collections import Counter
from dataclasses import replace

import numpy as np

from oodgate.backbone.cached import backbone_key, cached
from oodgate.backbone.spec import Backbone, ResolvedBackbone
from oodgate.datasets.dataset import Dataset, Sample
from oodgate.errors import BackboneError, DataError, ImageError, first_line
from oodgate.features.extractor import Extractor, ImageFeatures
from oodgate.fitting.training_set import TrainingSet, numbered_groups
from oodgate.images.decode import Pixels, decode
from oodgate.options import Device, Dtype, argument
from oodgate.runtime.interface import Runtime, device_of
from oodgate.runtime.probes import cosines
from oodgate.runtime.selection import takes_cuda
from oodgate.runtime.start import reference_probes, start_pipeline
from oodgate.tensors import Tensors
from oodgate_detectors import MahalanobisPlusPlus, Training, foresee

logger = logging.getLogger(__name__)

# 192 px for 224. Sides are multiples of the patch, or else of the usual one.
SIDE_SHARE, USUAL_PATCH, LEAST_SIDE = 6 / 7, 16, 160
RANGE_IMAGES, CHECK_IMAGES = 64, 16
LEAST_INT8_COSINE = 0.95
MOST_IMAGES, MOST_CLASSES = 1000, 40
TIMED_RUNS = 10


def faster_backbone(
    plain: ResolvedBackbone,
    train: Dataset,
    device: Device,
    dtype: Dtype,
    *,
    fast: bool,
    resize: bool,
) -> ResolvedBackbone:
    """Return `plain` itself, unless `fast` or `dtype` asks for a smaller input or for int8."""
    if dtype == "int8" and device == "cuda":
        raise BackboneError(
            f"int8 runs on a CPU only: leave out {argument('dtype', 'int8')} or "
            f"{argument('device', 'cuda')}"
        )
    # Someone's own training has tuned the weights to its input size.
    found = (
        with_smaller_input(plain, SIDE_SHARE, LEAST_SIDE)
        if fast and resize and not plain.custom
        else plain
    )
    if dtype == "int8":
        return _quantised(found, train)[0]
    if fast and dtype == "auto" and not takes_cuda(device):
        try:
            quantised, cosine = _quantised(found, train)
        except BackboneError as error:
            logger.warning("Fast mode leaves out int8: %s", error)
            return found
        if cosine >= LEAST_INT8_COSINE:
            return quantised
        logger.warning(
            "Fast mode leaves out int8, which distorts the features (cosine %.2f)", cosine
        )
    return found


def with_smaller_input(plain: ResolvedBackbone, share: float, least_side: int) -> ResolvedBackbone:
    """Scale the input's side by `share`, in whole patches, if the backbone runs at that size."""
    spec, preprocessing = plain.backbone.spec, plain.backbone.preprocessing
    named = re.search(r"patch(\d\d)", spec.architecture)
    patch = int(named[1]) if named else USUAL_PATCH
    side = patch * round(share * preprocessing.width / patch)
    if preprocessing.width != preprocessing.height or not least_side <= side < preprocessing.width:
        return plain
    if spec.pretrained_config.get("fixed_input_size"):
        spec = spec.model_copy(update={"arguments": spec.arguments | {"img_size": side}})
    preprocessing = preprocessing.model_copy(update={"width": side, "height": side})
    backbone = replace(plain.backbone, spec=spec, preprocessing=preprocessing)
    smaller = replace(plain, backbone=backbone, network=None)
    try:
        reference_probes(smaller)
    except BackboneError:
        logger.warning("The input keeps its size, as the backbone does not run at %d px", side)
        return plain
    return smaller


def _quantised(found: ResolvedBackbone, train: Dataset) -> tuple[ResolvedBackbone, float]:
    """Return the int8 backbone, and its features' mean cosine to the float ones on other images."""
    from oodgate.runtime import int8
    from oodgate.runtime.openvino_runtime import OpenVinoRuntime, convert

    backbone = found.backbone
    samples = train.subset(train.even_sample(RANGE_IMAGES + CHECK_IMAGES)).samples

    def compute() -> Tensors:
        logger.info("Quantising the backbone")
        images = _decoded(samples, backbone)
        checked = max(1, len(images) * CHECK_IMAGES // (RANGE_IMAGES + CHECK_IMAGES))
        try:
            model = convert(found.built_network(), backbone.preprocessing)
            before = OpenVinoRuntime(model, "fp32")
            files = int8.quantise(model, images[:-checked] or images)
        except Exception as error:  # Tracing runs the model's own code, which may raise anything.
            raise BackboneError(
                f"{backbone.spec.name} cannot be quantised ({first_line(error)}): use "
                f"{argument('dtype', 'auto')}"
            ) from error
        after = int8.int8_runtime(int8.as_int8(backbone, files))
        features = (
            np.concatenate([runtime.run(np.stack([image])).features for image in images[-checked:]])
            for runtime in (before, after)
        )
        return files | {"cosines": cosines(*features)}

    # Kept, so that fitting again has the same model and finds its features in the cache.
    key = ["int8", backbone_key(backbone), [sample.content_hash for sample in samples]]
    files = cached(key, compute)
    cosine = float(files.pop("cosines").mean())
    return replace(found, backbone=int8.as_int8(backbone, files), network=None), cosine


def _decoded(samples: list[Sample], backbone: Backbone) -> list[Pixels]:
    """Decode the samples, and leave unreadable files for the fit to report."""
    images = []
    for sample in samples:
        try:
            images.append(decode(sample.path, backbone.preprocessing))
        except ImageError as error:
            reason = f"{sample.path}: {error}"
    if not images:
        raise DataError(f"the images are unreadable, such as {reason}")
    return images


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
    # A tuned backbone has learned these images, and its own line compares it on others.
    if not quick.backbone.spec.tuning_digest and (changes := _changes(before, after, training_set)):
        findings.append(("Cost", f"{', '.join(changes)}, on {len(sample.samples)} images"))
    return findings


def _sample(training_set: TrainingSet) -> Dataset:
    """Pick images that the backbone has not learned, with enough of each class to fit on."""
    source = (training_set.val if training_set.backbone_saw_train else None) or training_set.train
    samples = source.dataset.subset(source.dataset.even_sample(len(source.sketches))).samples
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
