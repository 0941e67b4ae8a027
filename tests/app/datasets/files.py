"""Datasets are listed and hashed before they are decoded, so any distinct bytes will do."""


def make(root, *names, content=None):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content or name.encode(errors="surrogateescape"))
    return root


def found(dataset):
    return [(sample.label, sample.path.name) for sample in dataset.samples]


def skipped(dataset):
    return {reason: [path.name for path in paths] for reason, paths in dataset.skipped.items()}
