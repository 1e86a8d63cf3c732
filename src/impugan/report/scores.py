"""For an evaluation: how each method did on the hidden cells."""

from __future__ import annotations

from typing import TYPE_CHECKING

from impugan.report import canvas
from impugan.report.page import Chart, Section, Table
from impugan.report.wording import chosen, named, number, percent, short

if TYPE_CHECKING:
    from impugan.evaluation import Evaluation

_WORST_SKILL = -1.0


def score_sections(evaluation: Evaluation) -> list[Section]:
    return [_overall(evaluation), _by_column(evaluation), _coverage(evaluation)]


def _overall(evaluation: Evaluation) -> Section:
    rows = [
        [
            short(method),
            number(row.proper_score, 3),
            percent(row.coverage),
            number(row.energy),
            number(row.detection_auc, 2),
        ]
        for method, row in evaluation.summary.sort_values("proper_score").iterrows()
    ]
    headers = ["Method", "Proper score", "Coverage of 90% intervals", "Energy distance", "Detection AUC"]
    reading = (
        "Lower is better for the proper score, which rewards draws that are both close and honestly spread, "
        "and for the energy distance between the filled and the true table. A detection AUC of 0.5 means "
        "that a classifier can't tell filled rows from real ones."
    )
    caution = (
        "These scores are for cells hidden on purpose. Cells that are really missing may be harder to fill."
    )
    return Section("The whole table", [Table(headers, rows, range(1, 5)), reading], [caution])


def _by_column(evaluation: Evaluation) -> Section:
    section, skill = Section("Column by column"), evaluation.by_column("skill")
    skill = skill.sort_values(skill.columns[0], ascending=False, kind="stable")
    half = canvas.MOST_LINES // 2
    shown = skill if len(skill) <= 2 * half else skill.iloc[[*range(half), *range(-half, 0)]]
    figure, (axes,) = canvas.panels(canvas.height_for(len(shown)) + 0.4)
    canvas.dots(axes, list(shown.index), dict(shown.clip(lower=_WORST_SKILL).items()))
    canvas.share_axis(axes, "less error than random draws")
    caption = (
        "The share of the random draws' proper score that each method removes; further right is better. "
        f"Anything below {_WORST_SKILL:.0%} is drawn there."
    ) + chosen(len(shown), len(skill), "columns predicted best and worst")
    verdicts = evaluation.verdicts
    rows = [[short(name), verdicts[name]] for name in dict.fromkeys([*skill.index, *verdicts])]
    section.parts += [Chart("skill", caption, figure), Table(["Column", "Verdict"], rows)]
    if weak := [name for name, verdict in verdicts.items() if verdict.startswith("can't be predicted")]:
        section.cautions.append(f"The fills of {named(weak)} are not clearly better than random draws.")
    return section


def _coverage(evaluation: Evaluation) -> Section:
    section = Section("Calibration on hidden cells")
    coverage = evaluation.by_column("coverage").iloc[:, 0].dropna().sort_values(kind="stable")
    if len(shown := coverage.head(canvas.MOST_LINES)):
        figure, (axes,) = canvas.panels(canvas.height_for(len(shown)) + 0.2)
        canvas.dots(axes, list(shown.index), {"achieved": shown, "expected": [0.9] * len(shown)})
        canvas.share_axis(axes, "hidden numbers inside their 90% intervals")
        axes.set_xlim(-0.02, 1.02)
        caption = "A column with few distinct values lies above 90%, as a tie with an end counts as inside."
        section.parts.append(
            Chart("calibration", caption + chosen(len(shown), len(coverage), "lowest"), figure)
        )
    return section
