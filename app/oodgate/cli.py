"""The command line. Each command imports its own work, so that `--help` is quick."""

import io
import logging
import os
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, TextIO, cast

import typer
from typer import Argument, Option

from oodgate.errors import OodgateError
from oodgate.options import (
    DEFAULT_BACKBONE,
    DEFAULT_TPR,
    Crop,
    Device,
    Dtype,
    RowFormat,
    name_flags_in_messages,
)
from oodgate.terminal import columns, printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DEVICE = Option(help="auto takes a CUDA GPU if there is one.")
DTYPE = Option(
    help="auto takes the fastest float type that gives the gate's features. Only fit makes int8."
)
GateFile = Annotated[Path, Argument(metavar="GATE", help="A gate file.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="Class folders, or a table or list of paths and labels.")
]
Root = Annotated[Path | None, Option(help="Where the paths of tables and lists start.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Read the images on this Ray cluster.")]
AsJson = Annotated[bool, Option("--json", help="All of it, as JSON.")]
Output = Annotated[Path, Option("--output", "-o", help="Where to write the gate.")]
OtherTpr = Annotated[float | None, Option(help="The TPR to aim for, if not the gate's own.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(version("oodgate"))
        raise typer.Exit


def _results_stream(ray: str | None) -> TextIO:
    """Ray prints its news, such as a worker's death, at any time: that must go to stderr."""
    out = sys.stdout
    if ray is not None:
        sys.stdout = sys.stderr
    return out


@app.callback()
def _root(
    context: typer.Context,
    _: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Image classification that knows when to say "I don't know"."""
    if context.invoked_subcommand not in ("cache", "inspect"):
        from oodgate.images.limits import lift_pillow_limit

        lift_pillow_limit()


@app.command()
def fit(
    data: Data,
    output: Output = Path("artifacts/gate.safetensors"),
    val: Annotated[Path | None, Option(help="Separate known images to calibrate on.")] = None,
    outliers: Annotated[
        Path | None, Option(help="Sample unknown images, which the gate learns to reject.")
    ] = None,
    root: Root = None,
    tpr: Annotated[float, Option(help="The share of known images to accept.")] = DEFAULT_TPR,
    per_class: Annotated[
        bool, Option("--per-class", help="A threshold for each predicted class.")
    ] = False,
    backbone: Annotated[
        str, Option(help="A timm name, hf-hub:OWNER/NAME or local-dir:FOLDER.")
    ] = DEFAULT_BACKBONE,
    checkpoint: Annotated[
        Path | None, Option(help="Your own weights for the --backbone architecture.")
    ] = None,
    labels: Annotated[
        Path | None, Option(help="The head's class names, one a line, in its order.")
    ] = None,
    unseen: Annotated[
        bool, Option("--unseen", help="State that the backbone was not trained on DATA.")
    ] = False,
    embed_backbone: Annotated[
        bool, Option("--embed-backbone", help="Keep the weights in the gate, to serve offline.")
    ] = False,
    detector: Annotated[
        str | None,
        Option(
            metavar="NAME|auto",
            help="What decides, if not mahalanobis++ (counterexamples with --outliers).",
        ),
    ] = None,
    option: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="An option of the detector.")
    ] = None,
    shrinkage: Annotated[
        str, Option(metavar="auto|0..1", help="Of the covariance; 0 is Mahalanobis++ as published.")
    ] = "auto",
    image_size: Annotated[
        int | None, Option(min=16, max=4096, help="The input's side, if not the backbone's own.")
    ] = None,
    crop: Annotated[Crop | None, Option(help="How to crop, if not the backbone's way.")] = None,
    tune: Annotated[
        bool | None,
        Option(
            "--tune/--no-tune",
            help="Train the backbone's later layers. By default, where it helps.",
        ),
    ] = None,
    fast: Annotated[
        bool, Option("--fast", help="A smaller input and, on a CPU, int8. Shows what it costs.")
    ] = False,
    device: Annotated[Device, DEVICE] = "auto",
    dtype: Annotated[Dtype, DTYPE] = "auto",
    ray: Ray = None,
) -> None:
    """Fit a gate on labelled images."""
    from oodgate.fitting.fit import fit

    out = _results_stream(ray)
    report = fit(
        data,
        output,
        val=val,
        outliers=outliers,
        root=root,
        tpr=tpr,
        per_class=per_class,
        backbone=backbone,
        checkpoint=checkpoint,
        labels=labels,
        unseen=unseen,
        embed_backbone=embed_backbone,
        detector=detector,
        options=dict(pair.partition("=")[::2] for pair in option or []),
        shrinkage=cast(Any, shrinkage),
        image_size=image_size,
        crop=crop,
        tune=tune,
        fast=fast,
        device=device,
        dtype=dtype,
        ray=ray,
        progress=True,
    )
    print(report, f"Wrote {printable(str(output))}", sep="\n", file=out)


@app.command()
def calibrate(
    gate: GateFile,
    data: Data,
    output: Output,
    root: Root = None,
    tpr: OtherTpr = None,
    device: Annotated[Device, DEVICE] = "auto",
    dtype: Annotated[Dtype, DTYPE] = "auto",
) -> None:
    """Set a new threshold from known images that were not fitted."""
    from oodgate.fitting.calibrate import calibrate

    report = calibrate(
        gate, data, output, root=root, tpr=tpr, device=device, dtype=dtype, progress=True
    )
    print(report, f"Wrote {printable(str(output))}", sep="\n")


@app.command()
def serve(
    gate: Annotated[
        Path | None, Argument(metavar="[GATE]", help="A gate file, if not the example gate.")
    ] = None,
    host: Annotated[str | None, Option(help="The address, if not 127.0.0.1.")] = None,
    port: Annotated[int | None, Option(help="The port, if not 8000.")] = None,
    workers: Annotated[int | None, Option(help="The number of processes, if not 1.")] = None,
    device: Annotated[Device | None, DEVICE] = None,
    dtype: Annotated[Dtype | None, DTYPE] = None,
) -> None:
    """Answer over HTTP. Each option is also an OODGATE_* variable."""
    from oodgate.service.process.launch import serve
    from oodgate.service.settings import Settings

    serve(
        Settings.with_options(
            gate=gate, host=host, port=port, workers=workers, device=device, dtype=dtype
        )
    )


@app.command()
def classify(
    gate: GateFile,
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="Images, or folders or tables of them.")
    ],
    row_format: Annotated[RowFormat, Option("--format", help="How to write rows.")] = "jsonl",
    root: Root = None,
    tpr: OtherTpr = None,
    device: Annotated[Device, DEVICE] = "auto",
    dtype: Annotated[Dtype, DTYPE] = "auto",
    ray: Ray = None,
) -> None:
    """Write a row for each image. Exits with 1 if a file failed."""
    from oodgate.classify import find_files, write_rows
    from oodgate.gate.file import read_gate
    from oodgate.gate.gate import Gate

    out, files = _results_stream(ray), find_files(paths, root)
    sealed = read_gate(gate)
    loaded = Gate.start(sealed, device, dtype)
    if ray is None:
        results = loaded.classify_many(files, tpr=tpr)
    else:
        from oodgate.classify import classify_on_cluster

        results = classify_on_cluster(ray, loaded, sealed.content.backbone, files, tpr)
    if failures := write_rows(files, results, out, row_format):
        raise OodgateError(f"{failures} of {len(files)} files failed: their rows say why")


@app.command()
def evaluate(
    gate: GateFile,
    known: Annotated[Path, Option(metavar="DATA", help="Fresh images of the gate's classes.")],
    unknown: Annotated[
        list[Path] | None,
        Option(metavar="DATA", help="A set of images to reject. Repeat it for more."),
    ] = None,
    compare: Annotated[
        Path | None, Option(metavar="TRAIN_DATA", help="Also fit every detector on these images.")
    ] = None,
    outliers: Annotated[
        Path | None,
        Option(metavar="DATA", help="Sample unknown images, to compare the learned gates."),
    ] = None,
    root: Root = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write charts and the worst mistakes.")
    ] = None,
    as_json: AsJson = False,
    device: Annotated[Device, DEVICE] = "auto",
    dtype: Annotated[Dtype, DTYPE] = "auto",
    ray: Ray = None,
) -> None:
    """Measure what a gate accepts and rejects."""
    from oodgate.evaluation.evaluate import evaluate

    out = _results_stream(ray)
    figures = evaluate(
        gate,
        known,
        unknown or [],
        compare=compare,
        outliers=outliers,
        root=root,
        report=report,
        device=device,
        dtype=dtype,
        ray=ray,
        progress=True,
    )
    print(figures.model_dump_json(indent=2) if as_json else figures, file=out)


@app.command()
def inspect(gate: GateFile, as_json: AsJson = False) -> None:
    """Check a gate file and show what it holds."""
    from oodgate.gate.describe import describe
    from oodgate.gate.file import read_gate

    info = read_gate(gate).info
    print(info.model_dump_json(indent=2) if as_json else columns(describe(info)))


cache = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(cache, name="cache", help="See or clear the cached features and models.")


@cache.command("info")
def cache_info() -> None:
    """Show the cache's place, size and limit."""
    from oodgate.cache import describe

    print(columns(describe()))


@cache.command("clear")
def cache_clear() -> None:
    """Delete all that is cached. Gates and downloaded backbones stay."""
    from oodgate.cache import clear

    print(f"Freed {clear()}")


def main() -> None:
    name_flags_in_messages()
    # The hub's warning for each retry would bury the one line that says what to do.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # Pillow warns of images that it then reads well, such as a phone's 108 megapixels.
    warnings.filterwarnings("ignore", module="PIL")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("oodgate")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="oodgate")
    except (OodgateError, OSError) as error:
        sys.exit(f"Error: {printable(str(error))}")
