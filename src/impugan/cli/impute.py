from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from impugan.cli import options
from impugan.cli.console import counted, progress, say
from impugan.cli.fit import trained
from impugan.errors import ImpuganError

if TYPE_CHECKING:
    from collections import Counter

    from impugan.files import Origin
    from impugan.imputer import ImpuGAN
    from impugan.spec import Spec
    from impugan.streaming import Tally

Completions = Annotated[
    int | None, Option("-m", min=1, help="Write the original and this many completions, stacked (.imp, .id).")
]
Model = Annotated[Path | None, Option("--model", help="Use a model from `impugan fit` and don't train.")]
Mask = Annotated[Path | None, Option("--mask", help="Also write a table that is true for each filled cell.")]


def impute(
    data: options.Data,
    output: options.Output,
    fill: options.Fill = "draw",
    m: Completions = None,
    mask: Mask = None,
    spec: options.SpecFile = None,
    seed: options.Seed = 0,
    model: Model = None,
    method: options.Method = "hybrid",
    effort: options.Effort = None,
    settings: options.Settings = None,
    device: options.Device = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Fill the gaps in a table. Observed cells are written back as they are."""
    from impugan.files import naming, open_table, read_spec
    from impugan.streaming import connected, fill_file

    _check_options(fill, m, model, trains=bool(method != "hybrid" or effort or settings))
    _check_outputs(output, mask, data, spec, model)
    declared, file = read_spec(spec)
    imputer = _loaded(model, declared, device, seed, fill) if model else None
    origin = (
        open_table(data, imputer.spec_, file, imputer.schema_)
        if imputer
        else open_table(data, declared, file)
    )
    _check_room(origin, output, m, mask)
    with connected(scheduler) as run:
        imputer = imputer or trained(
            origin, method=method, effort=effort, device=device, seed=seed, settings=settings, fill=fill
        )
        with naming(origin.name), progress("Filling") as advance:
            tally = fill_file(imputer, origin, output, m, mask=mask, run=run, progress=advance)
    say(_summary(tally, fill, m, output))


def _check_options(fill: str, m: int | None, model: Path | None, *, trains: bool) -> None:
    if fill == "best" and m and m > 1:
        raise ImpuganError("Best guesses are all alike, so -m can't go with --fill best. Leave one out.")
    if model and trains:
        raise ImpuganError("--method, --effort and --set are for training. Give them to `impugan fit`.")


def _check_outputs(output: Path, mask: Path | None, *inputs: Path | None) -> None:
    from impugan.files import check_output

    check_output(output, *inputs)
    if mask:
        if mask.resolve() == output.resolve():
            raise ImpuganError("--mask and -o name the same file. Give the mask its own.")
        check_output(mask, *inputs)


def _check_room(origin: "Origin", output: Path, m: int | None, mask: Path | None) -> None:
    from impugan.files import check_fits

    check_fits(origin, output, m)
    if mask:
        check_fits(origin, mask)


def _loaded(model: Path, declared: "Spec", device: str | None, seed: int, fill: str) -> "ImpuGAN":
    """The model. Its own spec stands, so one given with it may add only settings about the file."""
    from impugan.imputer import ImpuGAN

    imputer = ImpuGAN.load(model, device or "auto").set_params(random_state=seed, fill=fill)
    if not _is_part(declared.to_mapping(), imputer.spec_.to_mapping()):
        raise ImpuganError(
            f"The spec differs from the one that {model} was fitted with. Fit again with it; "
            "beside --model, only its [file] table can be new."
        )
    return imputer


def _is_part(part: object, whole: object) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part(value, whole.get(key, {})) for key, value in part.items())
    return part == whole or str(part) == whole


def _summary(tally: "Tally", fill: str, m: int | None, output: Path) -> str:
    filled, left, rows = tally.filled.total(), tally.left.total(), counted(tally.rows, "row")
    how = f"{m} draws each" if m and m > 1 else "best guesses" if fill == "best" else "one draw each"
    lines = []
    if filled:
        lines.append(f"Filled {counted(filled, 'gap')} in {rows} ({how}): {_by_column(tally.filled)}.")
    if left:
        lines.append(f"Left {counted(left, 'gap')} empty: {_by_column(tally.left)}.")
    if not lines:
        lines.append(f"Found no gaps in {rows}.")
    if str(output) != "-":
        lines.append(f"Wrote {output}.")
    return "\n".join(lines)


def _by_column(counts: "Counter[str]", most: int = 12) -> str:
    shown = [f"{name} {count:,}" for name, count in (+counts).most_common()]
    return "; ".join(shown[:most]) + (
        f"; and {len(shown) - most:,} more columns" if len(shown) > most else ""
    )
