"""FastAPI + timm, as the tutorials have it."""

import os
from typing import Any

from fastapi import FastAPI, UploadFile

from benchmarks.peers import answer
from benchmarks.peers.models import Timm

model = Timm(os.environ["BACKBONE"], os.environ["DEVICE"])
app = FastAPI()


@app.get("/ready")
def ready() -> None:
    pass


@app.post("/classify")
def classify(file: UploadFile) -> dict[str, Any]:
    return answer(model.run([model.read(file.file)])[0])
