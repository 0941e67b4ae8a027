"""A timm DataLoader loop over class folders: BACKBONE FOLDER WORKERS."""

import sys

from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from benchmarks.peers.models import Timm

if __name__ == "__main__":
    backbone, folder, workers = sys.argv[1:]
    model = Timm(backbone)
    for images, _ in DataLoader(ImageFolder(folder, model.transform), 16, num_workers=int(workers)):
        model.run(images)
