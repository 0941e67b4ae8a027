"""Files from the Hugging Face hub, which is contacted only for what its cache lacks."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)

from oodgate.errors import BackboneError, first_line

logger = logging.getLogger(__name__)

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def fetch(repository: str, names: Sequence[str]) -> Path:
    """Return the first of the files in `names` that `owner/name[@revision]` holds."""
    repo_id, _, revision = repository.partition("@")

    def download(name: str, *, cached: bool) -> Path:
        path = hf_hub_download(repo_id, name, revision=revision or None, local_files_only=cached)
        return Path(path)

    try:
        for name in names:
            with suppress(LocalEntryNotFoundError):
                return download(name, cached=True)
        logger.info("Downloading %s", repository)
        for name in names:
            try:
                return download(name, cached=False)
            except LocalEntryNotFoundError:
                raise
            except EntryNotFoundError:
                continue
    except (HfHubHTTPError, HFValidationError) as error:
        raise BackboneError(
            f"the Hugging Face hub does not give out {repository} ({first_line(error)}): "
            "check the name, or set HF_TOKEN for a private model"
        ) from error
    except Exception as error:  # The hub's HTTP client has exception types of its own.
        raise BackboneError(
            f"{repository} is not cached and could not be downloaded: check the name and the "
            "network, or point HF_HOME at a cache that holds it"
        ) from error
    raise BackboneError(f"{repository} has no {names[0]}: name a timm model")
