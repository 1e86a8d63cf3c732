"""Time the commands, start-up included, and the main public functions, on a small and a large table.

python -m benchmarks.sweep [ROWS ...]
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd

from benchmarks.quality.summary import markdown
from impugan import (
    ImpuGAN,
    Source,
    ampute,
    baselines,
    evaluate,
    fuse,
    metrics,
    pool,
    report,
    shift_fills,
    tipping_point,
    uncertainty,
)
from impugan.examples import cohort

COMMANDS = (
    "--help",
    "example -o example.csv",
    "inspect data.csv",
    "inspect data.csv --report gaps.html",
    "fit data.csv -o model",
    "impute data.csv --model model -o out.csv",
    "impute data.csv --model model -m 5 -o out.parquet",
    "impute data.csv --model model -o out.xlsx",
    "sample model -n {rows} --where sex=Female -o out.csv",
    "uncertainty few.csv --model model -o out.csv",
    "evaluate data.csv --effort fast",
    "fuse left.csv right.csv --effort fast -o out.csv",
)


def seconds(work: Callable[[], Any]) -> float:
    def clock() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = clock()
    work()
    return clock() - start


def mean_sbp(table: pd.DataFrame) -> tuple[dict[str, float], dict[str, float]]:
    return {"sbp": table["sbp"].mean()}, {"sbp": table["sbp"].sem() ** 2}


def jobs(rows: int) -> Iterator[tuple[str, Callable[[], Any]]]:
    data, truth = cohort(rows), cohort(rows, gaps=False)
    left, right = data[::2].drop(columns="chol"), data[1::2].drop(columns="sbp")
    for name, table in {"data": data, "left": left, "right": right, "few": data[:1_000]}.items():
        table.to_csv(f"{name}.csv", index=False)
    for command in COMMANDS:
        arguments = [sys.executable, "-m", "impugan", *command.format(rows=rows).split()]
        yield f"impugan {command}", partial(subprocess.run, arguments, check=True, capture_output=True)
    imputer = ImpuGAN(effort="fast", random_state=0)
    yield "fit, fast", partial(imputer.fit, data)
    yield "fit, paper, one epoch", partial(ImpuGAN("paper", settings={"epochs": 1}).fit, data)
    yield "transform", partial(imputer.transform, data)
    yield "impute, m=5", partial(imputer.impute, data)
    yield "sample", partial(imputer.sample, rows, {"age": (30, 40)})
    yield "save", partial(imputer.save, "saved")
    yield "load", partial(ImpuGAN.load, "saved")
    yield "transform, best", partial(ImpuGAN.load("saved").set_params(fill="best").transform, data)
    draws = imputer.impute(data)
    yield "long", draws.long
    yield "pool", partial(pool, draws, mean_sbp)
    yield "shift_fills", partial(shift_fills, draws, {"sbp": 5})
    yield "tipping_point", partial(tipping_point, draws, mean_sbp, "sbp", "sbp")
    yield "uncertainty, up to 1,000 rows", partial(uncertainty, imputer, data[:1_000])
    yield "ampute", partial(ampute, truth, 0.2, "mar")
    yield "evaluate, fast", partial(evaluate, data, effort="fast")
    yield (
        "fuse, fast",
        lambda: fuse([Source(left, name="left"), Source(right, name="right")], effort="fast").table,
    )
    yield "gaps_report", lambda: report.gaps_report(data).write("gaps.html")
    for baseline in (baselines.GlobalMean, baselines.RandomDraws, baselines.GAIN):
        yield baseline.__name__, partial(baseline().fit_transform, data)
    yield "proper_score", partial(metrics.proper_score, truth, draws, data.isna())
    for metric in (
        metrics.emd,
        metrics.mutual_information_deviation,
        metrics.energy_distance,
        metrics.detection_auc,
    ):
        yield metric.__name__, partial(metric, truth, draws[0])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sizes = [int(rows) for rows in sys.argv[1:]] or [500, 100_000]
        times = {
            f"{rows:,} rows": {f"`{name}`": seconds(work) for name, work in jobs(rows)} for rows in sizes
        }
    print(markdown(pd.DataFrame(times).round(2).rename_axis("processor seconds").reset_index()))
