"""LitServe in front of timm, or of a converted model."""

import argparse
import sys
from typing import Any

import litserve
from starlette.formparsers import MultiPartParser
from starlette.requests import Request

from benchmarks.peers import answer
from benchmarks.peers.models import OpenVino, Timm

# LitServe pickles an upload for its workers, which fails once Starlette has moved it to a file.
MultiPartParser.spool_max_size = sys.maxsize
BATCH_WAIT_SECONDS = 0.005


class Classifier(litserve.LitAPI):
    def __init__(self, options: argparse.Namespace) -> None:
        wait = BATCH_WAIT_SECONDS if options.batch > 1 else 0
        super().__init__(max_batch_size=options.batch, batch_timeout=wait, api_path="/classify")
        self.options = options

    def setup(self, device: str) -> None:
        options = self.options
        if options.model.endswith(".xml"):
            self.model = OpenVino(options.model, options.threads)
        else:
            self.model = Timm(options.model, device, options.half)

    def decode_request(self, request: Request) -> Any:
        return self.model.read(request["file"].file)

    def batch(self, inputs: list[Any]) -> list[Any]:
        return list(inputs)

    def predict(self, x: Any) -> Any:
        return list(self.model.run(x)) if self.options.batch > 1 else self.model.run([x])[0]

    def encode_response(self, output: Any) -> dict[str, Any]:
        return answer(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a timm name, or a converted model's .xml")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--half", action="store_true")
    for name in ("--port", "--workers", "--threads", "--batch"):
        parser.add_argument(name, type=int, required=True)
    options = parser.parse_args()
    litserve.LitServer(
        Classifier(options),
        accelerator=options.device,
        devices=1,
        workers_per_device=options.workers,
        timeout=False,
        healthcheck_path="/ready",
    ).run("127.0.0.1", options.port, log_level="warning", generate_client_file=False)
