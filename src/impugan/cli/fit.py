from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from impugan.cli import options
from impugan.cli.console import progress, say

if TYPE_CHECKING:
    from impugan.files import Origin
    from impugan.imputer import ImpuGAN


def fit(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    spec: options.SpecFile = None,
    seed: options.Seed = 0,
    method: options.Method = "hybrid",
    effort: options.Effort = None,
    settings: options.Settings = None,
    device: options.Device = None,
    scheduler: options.Scheduler = None,
    quiet: options.Quiet = False,
) -> None:
    """Learn from a table, and save the model for `impute --model` and `sample`."""
    from impugan.files import check_output, open_table, read_spec
    from impugan.streaming import connected

    check_output(output, data, spec, table=False)
    origin = open_table(data, *read_spec(spec))
    with connected(scheduler):
        imputer = trained(origin, method=method, effort=effort, device=device, seed=seed, settings=settings)
    imputer.save(output)
    schema = imputer.schema_
    say(f"Learnt {len(schema.modelled)} of {len(schema.columns)} columns from {origin.name}. Wrote {output}.")


def trained(origin: "Origin", **chosen: Any) -> "ImpuGAN":
    from impugan.files import naming
    from impugan.imputer import ImpuGAN
    from impugan.streaming import fit_file

    imputer = ImpuGAN(**options.model_arguments(origin.spec, **chosen))
    with naming(origin.name), progress("Training") as advance:
        sample = fit_file(imputer, origin, advance)
    if sample.rows.height < origin.rows:
        say(
            f"Trained on {sample.rows.height:,} of {origin.rows:,} rows, "
            "with levels and ranges from all of them."
        )
    return imputer
