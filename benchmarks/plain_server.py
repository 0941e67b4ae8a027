"""The peer: a classifier as the FastAPI and timm tutorials would have it, with no gate at all."""

import io
import os
from typing import Any

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import timm
import torch
from fastapi import FastAPI, UploadFile
from PIL import Image

model = timm.create_model(os.environ["BACKBONE"], pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
app = FastAPI()


@app.get("/ready")
def ready() -> None:
    pass


@app.post("/classify")
def classify(file: UploadFile) -> dict[str, Any]:
    image = Image.open(io.BytesIO(file.file.read())).convert("RGB")
    with torch.inference_mode():
        confidence, label = model(transform(image)[None]).softmax(1)[0].max(0)
    return {"label": int(label), "confidence": float(confidence)}
