"""An evaluation as tables of text, for the terminal and for the report."""

from collections.abc import Sequence
from typing import NamedTuple

from oodgate.evaluation.figures import Evaluation, Figure, KnownFigures, UnknownFigures
from oodgate.fitting.report import skipped_rows
from oodgate.options import argument
from oodgate.terminal import columns, printable

LEGEND = (
    "Figures are percentages, with 95% intervals. Known is the positive class: FPR is the share of "
    "unknown images accepted at the threshold, and FPR@95 where 95% of these known images are."
)
RANKING = (
    "Ranked by FPR, which is what each would let through as a gate. Those that miss the TPR, and "
    "those without a sound threshold, come last."
)
UNRANKED = (
    "The folds give no sound threshold here, so these are ranked by FPR@95: what each would let "
    "through with a threshold from separate images."
)
MOST_PRINTED_CLASSES = 15


class TextTable(NamedTuple):
    """A table whose first row is its heading. Rows of classes are sorted with the worst first."""

    title: str
    rows: list[list[str]]
    notes: Sequence[str] = ()


def known_table(evaluation: Evaluation) -> TextTable:
    known = evaluation.known
    classes = sorted(known.classes, key=lambda figures: figures.tpr.value)
    absent = len(evaluation.thresholds) - len(classes)
    notes = [f"No images of {absent} of the gate's classes."] if absent else []
    rows = _known_rows([known.model_copy(update={"name": "all"}), *classes])
    return TextTable(f"Known images: {known.name}", rows, notes)


def degraded_table(evaluation: Evaluation) -> TextTable:
    note = "A fall in TPR here means that such a fault will look like new kinds of image."
    return TextTable("Known images, degraded", _known_rows(evaluation.degraded), [note])


def unknown_tables(evaluation: Evaluation) -> list[TextTable]:
    def row(name: str, figures: UnknownFigures) -> list[str]:
        shares = figures.fpr, figures.fpr95, figures.auroc, figures.aupr
        return [name, str(figures.images), *map(_cell, shares)]

    tables = []
    for each in evaluation.unknown:
        rows = [["", "Images", "FPR", "FPR@95", "AUROC", "AUPR"], row("all", each)]
        if len(each.classes) > 1:
            means = f"{100 * each.class_mean_fpr95:.1f}", f"{100 * each.class_mean_auroc:.1f}"
            rows.append(["mean of classes", "", "", *means, ""])
            rows += [row(c.name, c) for c in sorted(each.classes, key=lambda c: -c.fpr95.value)]
        notes = []
        if familiar := [c.name for c in each.classes if c.name in evaluation.thresholds]:
            notes = [f"Counted as unknown, though the gate has this label: {', '.join(familiar)}."]
        tables.append(TextTable(f"Unknown images: {each.name}", rows, notes))
    return tables


def settings_table(evaluation: Evaluation) -> TextTable:
    rows = [[f"{argument('tpr')}", "TPR", *(f"FPR on {each.name}" for each in evaluation.unknown)]]
    rows += [[f"{s.target_tpr:g}", *map(_cell, (s.tpr, *s.fpr))] for s in evaluation.settings]
    return TextTable("At other settings", rows)


def comparison_tables(evaluation: Evaluation) -> list[TextTable]:
    measured = [result for result in evaluation.comparison if result.unknown]
    tables = []
    for place, unknown in enumerate(evaluation.unknown if measured else []):
        rows = [["", "TPR", "FPR", "FPR@95", "Class mean", "AUROC"]]
        for result in sorted(
            measured, key=lambda result: result.rank(evaluation.target_tpr, place)
        ):
            own = result.unknown[place]
            shares = (
                *map(_cell, (result.tpr, own.fpr, own.fpr95)),
                f"{100 * own.class_mean_fpr95:.1f}",
            )
            rows.append([result.detector, *shares, _cell(own.auroc)])
        tables.append(TextTable(f"Detectors compared on {unknown.name}", rows))
    if tables:
        notes = [
            f"{result.detector}: {result.note}." if result.unknown else f"Not run: {result.note}."
            for result in evaluation.comparison
            if result.note
        ]
        tables[-1] = tables[-1]._replace(
            notes=[RANKING if any(each.tpr for each in measured) else UNRANKED, *notes]
        )
    return tables


def caveats(evaluation: Evaluation) -> list[str]:
    return [" ".join(row) for row in skipped_rows(evaluation.skipped)] + evaluation.differences


def heading(evaluation: Evaluation) -> str:
    target = f"{100 * evaluation.target_tpr:g}%"
    return f"Gate {evaluation.gate}: {evaluation.detector}, set for a TPR of {target}"


def as_text(evaluation: Evaluation) -> str:
    tables = [_shortened(known_table(evaluation)), degraded_table(evaluation)]
    tables += [*map(_shortened, unknown_tables(evaluation)), settings_table(evaluation)]
    parts = ["\n".join([heading(evaluation), *map(printable, caveats(evaluation))])]
    for title, rows, notes in tables + comparison_tables(evaluation):
        parts.append("\n".join([title, columns(rows), *map(printable, notes)]))
    return "\n\n".join([*parts, LEGEND])


def _shortened(table: TextTable) -> TextTable:
    kept = 3 + MOST_PRINTED_CLASSES
    if (rest := len(table.rows) - kept) <= 0:
        return table
    note = f"{rest} better classes are in the JSON and in the HTML report."
    return TextTable(table.title, table.rows[:kept], [*table.notes, note])


def _known_rows(sets: Sequence[KnownFigures]) -> list[list[str]]:
    return [["", "Images", "TPR", "Accuracy", "Accuracy if accepted"]] + [
        [
            each.name,
            str(each.images),
            *map(_cell, (each.tpr, each.accuracy, each.accuracy_accepted)),
        ]
        for each in sets
    ]


def _cell(figure: Figure | None) -> str:
    return str(figure or "-")
