"""Time and peak memory of `impugan impute` on a table and on one with ten times the rows.

    python -m benchmarks.scaling [--rows 2000000] [--format csv] [--series]

The rows are generated, with the shape of the Adult census table: six whole numbers, nine labels, and
gaps in three of the labels in about 7% of rows. With `--series` they are one series of six sensors,
each missing 2% of its readings.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter

from impugan.files import Piece, write_pieces

LEVELS = {
    "workclass": 8,
    "education": 16,
    "marital": 7,
    "occupation": 14,
    "relation": 6,
    "race": 5,
    "sex": 2,
    "country": 41,
    "income": 2,
}
BLOCK = 100_000


def census(rows: int) -> Iterator[pl.DataFrame]:
    for start in range(0, rows, BLOCK):
        rng, size = np.random.default_rng(start), min(BLOCK, rows - start)
        standing = rng.normal(size=size)
        columns = {
            "age": np.clip(rng.normal(39 + 5 * standing, 12), 17, 90).astype(int),
            "weight": rng.lognormal(12, 0.6, size).astype(int),
            "schooling": np.clip(rng.normal(10 + 2 * standing, 1.5), 1, 16).astype(int),
            "gain": (rng.lognormal(8 + 0.5 * standing, 1) * (rng.random(size) < 0.08)).astype(int),
            "loss": (rng.normal(1900, 300, size) * (rng.random(size) < 0.05)).astype(int),
            "hours": np.clip(rng.normal(40 + 4 * standing, 11), 1, 99).astype(int),
        }
        for name, count in LEVELS.items():
            codes = np.clip(np.abs(rng.normal(standing, 1)) * count / 3.5, 0, count - 1).astype(int)
            columns[name] = pl.Series([f"{name}-{level}" for level in range(count)]).gather(codes)
        jobless, stateless = (np.flatnonzero(rng.random(size) < share) for share in (0.057, 0.018))
        for name, gaps in {"workclass": jobless, "occupation": jobless, "country": stateless}.items():
            columns[name] = columns[name].scatter(gaps, None)
        yield pl.DataFrame(columns)


def sensors(rows: int) -> Iterator[pl.DataFrame]:
    rng, state = np.random.default_rng(0), np.zeros((1, 6))
    for start in range(0, rows, BLOCK):
        minutes = np.arange(start, min(start + BLOCK, rows))
        shocks = rng.normal(size=(len(minutes), 6)) + rng.normal(size=(len(minutes), 1))
        drift, state = lfilter([1], [1, -0.99], shocks, axis=0, zi=state)
        readings = (drift + 5 * np.sin(minutes / 1440 * 2 * np.pi)[:, None]).round(2)
        readings[rng.random(readings.shape) < 0.02] = np.nan
        at = pl.from_epoch(pl.Series("at", 60 * minutes))
        yield pl.DataFrame(readings, list("abcdef")).fill_nan(None).insert_column(0, at)


def measure(rows: int, suffix: str, folder: Path, series: bool) -> tuple[float, float, float]:
    """The input's size in MB, and the command's processor seconds and peak memory in MB."""
    data, filled = folder / f"in.{suffix}", folder / f"out.{suffix}"
    write_pieces(map(Piece, (sensors if series else census)(rows)), data)
    spec = folder / "spec.toml"
    spec.write_text('time = "at"' if series else "")
    options = ["-o", filled, "--spec", spec, "--quiet"]
    process = subprocess.Popen([sys.executable, "-m", "impugan", "impute", data, *options])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The command failed on {rows:,} rows.")
    scan = pl.scan_csv if suffix == "csv" else pl.scan_parquet
    counts = scan(filled).select(pl.all().count()).collect(engine="streaming")
    if set(counts.row(0)) != {rows}:
        sys.exit(f"Expected {rows:,} filled rows, but counted {counts.row(0)}.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return data.stat().st_size / 1e6, usage.ru_utime + usage.ru_stime, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000, help="rows of the smaller table")
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--series", action="store_true", help="fill one long series instead")
    arguments = parser.parse_args()
    print("| rows | file, MB | processor seconds | peak memory, MB |\n|---:|---:|---:|---:|")
    results = []
    for rows in (arguments.rows, 10 * arguments.rows):
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(rows, arguments.format, Path(folder), arguments.series))
        print(f"| {rows:,} | " + " | ".join(f"{figure:,.0f}" for figure in results[-1]) + " |", flush=True)
    print("| ratio | " + " | ".join(f"{large / small:.2f}" for small, large in zip(*results)) + " |")


if __name__ == "__main__":
    main()
