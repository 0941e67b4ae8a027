"""The backbone of a fit: found by its name, made faster if asked, and started."""

from dataclasses import dataclass, replace

import numpy as np

from oodgate.backbone.cached import cached
from oodgate.backbone.lookup import find_backbone
from oodgate.backbone.spec import ResolvedBackbone
from oodgate.datasets.dataset import Dataset
from oodgate.errors import DataError
from oodgate.features.extractor import Extractor
from oodgate.fitting.fit_data import FitData
from oodgate.fitting.fit_options import FitOptions
from oodgate.fitting.own_head import candidate_orders
from oodgate.fitting.tuning.decision import reason_before_reading
from oodgate.fitting.tuning.fast import faster_backbone
from oodgate.images.decode import DECODER_VERSION
from oodgate.images.preprocessing import WhiteLevel
from oodgate.images.white_level import choose_white_level
from oodgate.options import Dtype, argument
from oodgate.runtime.probes import Probes
from oodgate.runtime.start import start_pipeline
from oodgate.tensors import Tensors


@dataclass(frozen=True, eq=False)
class FitBackbone:
    """`plain` is the backbone as the user named it, and `used` the one that `extractor` runs.

    `head_orders` lists the orders in which its own head may hold the dataset's classes.
    `saw_train` is true if it may have been trained on the images to be fitted.
    `frozen_because` says why it will not be tuned, if that is clear before any image is read.
    """

    plain: ResolvedBackbone
    used: ResolvedBackbone
    extractor: Extractor
    probes: Probes
    head_orders: list[list[str]]
    saw_train: bool
    frozen_because: str | None

    def restarted(self, used: ResolvedBackbone, options: FitOptions) -> "FitBackbone":
        """Start another form of the backbone."""
        extractor, probes = _start(used, options.dtype, options)
        return replace(self, used=used, extractor=extractor, probes=probes)

    def made_faster(self, train: Dataset, options: FitOptions) -> "FitBackbone":
        """Start the untuned form that `fast` or int8 asks for, if they ask for any."""
        used = _faster(self.plain, train, options)
        return self if used is self.used else self.restarted(used, options)


def start_backbone(files: FitData, options: FitOptions) -> FitBackbone:
    plain = find_backbone(
        options.backbone,
        checkpoint=options.checkpoint,
        image_size=options.image_size,
        crop=options.crop,
        white_level=_white_level(files.train),
    )
    orders = candidate_orders(plain, files.train.folder_labels, options.labels)
    saw_train = bool(orders or plain.custom) and not options.unseen
    if saw_train and not files.val:
        raise DataError(
            "the backbone may have been trained on these images, and would then reject most fresh "
            f"ones: give images that it never saw with {argument('val')}, or say that it saw none "
            f"with {argument('unseen', True)}"
        )
    files.val_is_needed |= saw_train
    frozen_because = reason_before_reading(plain, files.train, options, own_head=bool(orders))
    used, dtype = plain, options.dtype
    if frozen_because:
        used = _faster(plain, files.train, options)
    elif dtype == "int8":
        # Tuning starts from the float model, and int8 follows.
        dtype = "auto"
    if orders and dtype == "auto" and not options.fast:
        # Half precision would change the label of an image that lies near a boundary.
        dtype = "fp32"
    return FitBackbone(
        plain, used, *_start(used, dtype, options), orders, saw_train, frozen_because
    )


def _faster(plain: ResolvedBackbone, train: Dataset, options: FitOptions) -> ResolvedBackbone:
    resize = not options.image_size
    return faster_backbone(
        plain, train, options.device, options.dtype, fast=options.fast, resize=resize
    )


def _start(used: ResolvedBackbone, dtype: Dtype, options: FitOptions) -> tuple[Extractor, Probes]:
    pipeline, probes = start_pipeline(used, options.device, dtype)
    return Extractor(pipeline, used.backbone, progress=options.progress, ray=options.ray), probes


def _white_level(dataset: Dataset) -> WhiteLevel | None:
    if not (deep := [sample for sample in dataset.samples if sample.may_be_deep]):
        return None

    def choose() -> Tensors:
        return {"level": np.array([choose_white_level(sample.path for sample in deep) or 0])}

    key = ["white level", DECODER_VERSION, [sample.content_hash for sample in deep]]
    level: WhiteLevel = cached(key, choose)["level"].item()
    return level or None
