"""The Open Inference Protocol: the v2 REST API of KServe and Triton."""

from typing import Any

from fastapi import FastAPI, Request
from pydantic import BaseModel

from oodgate.errors import OodgateError
from oodgate.gate.gate import Gate
from oodgate.gate.verdict import Verdict
from oodgate.service.api.inference_request import INPUT, OUTPUTS, parse_request, request_schema
from oodgate.service.service import Outcome, Service
from oodgate.service.uploads.images import read_whole


class Tensor(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class Output(Tensor):
    data: list[str | float | None]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[Tensor]
    outputs: list[Tensor]


class Inference(BaseModel):
    model_name: str
    model_version: str
    id: str
    outputs: list[Output]


def add_inference_protocol(app: FastAPI, service: Service) -> None:
    name = service.settings.model_name
    tagged: dict[str, Any] = {"tags": ["Open Inference Protocol"]}
    hidden: dict[str, Any] = {"include_in_schema": False}

    def find(model: str, request: Request) -> Gate:
        """A model's version is its gate's id."""
        if model != name:
            raise OodgateError(f"there is no such model: ask for {name!r}", status=404)
        gate = service.gate
        if request.path_params.get("version", gate.info.gate) != gate.info.gate:
            message = f"there is no such version: ask for {gate.info.gate!r}, or for none"
            raise OodgateError(message, status=404)
        return gate

    @app.get("/v2", **tagged)
    async def server_metadata() -> ServerMetadata:
        return ServerMetadata(
            name="oodgate", version=app.version, extensions=["binary_tensor_data"]
        )

    @app.get("/v2/health/live", **tagged)
    async def server_live() -> dict[str, bool]:
        return {"live": True}

    @app.get("/v2/health/ready", **tagged)
    async def server_ready() -> dict[str, bool]:
        service.check_ready()
        return {"ready": True}

    @app.get("/v2/models/{model}/versions/{version}/ready", **hidden)
    @app.get("/v2/models/{model}/ready", **tagged)
    async def model_ready(model: str, request: Request) -> dict[str, str | bool]:
        find(model, request)
        service.check_ready()
        return {"name": name, "ready": True}

    @app.get("/v2/models/{model}/versions/{version}", **hidden)
    @app.get("/v2/models/{model}", **tagged)
    async def model_metadata(model: str, request: Request) -> ModelMetadata:
        return ModelMetadata(
            name=name,
            versions=[find(model, request).info.gate],
            platform="oodgate",
            inputs=[Tensor(name=INPUT, datatype="BYTES", shape=[-1])],
            outputs=[Tensor(name=key, datatype=kind, shape=[-1]) for key, kind in OUTPUTS.items()],
        )

    @app.post("/v2/models/{model}/versions/{version}/infer", **hidden)
    @app.post("/v2/models/{model}/infer", openapi_extra=request_schema(), **tagged)
    async def infer(model: str, request: Request) -> Inference:
        """Each output has one element an image. An unreadable image has its `error` set."""
        gate = find(model, request)
        json_length = request.headers.get("inference-header-content-length")
        most = service.settings.max_batch_images
        with service.body(request) as body:
            asked, images = parse_request(await read_whole(body), json_length, most)
            outcomes = await service.judge(request, gate, images, asked.parameters.tpr)
        errors = [outcome for outcome in outcomes if isinstance(outcome, OodgateError)]
        if len(errors) == len(outcomes):
            # A new one, or it and this frame would keep each other, and the images, alive.
            raise OodgateError(str(errors[0]), status=errors[0].status)
        outputs = [
            Output(
                name=key,
                datatype=OUTPUTS[key],
                shape=[len(outcomes)],
                data=[_element(outcome, key) for outcome in outcomes],
            )
            for key in asked.output_names()
        ]
        return Inference(
            model_name=name, model_version=gate.info.gate, id=asked.id, outputs=outputs
        )


def _element(outcome: Outcome, output: str) -> str | float | None:
    if isinstance(outcome, Verdict):
        return getattr(outcome, output, "")
    # No number could stand in for a score without passing or failing some threshold.
    return {"label": "", "decision": "error", "error": str(outcome)}.get(output)
