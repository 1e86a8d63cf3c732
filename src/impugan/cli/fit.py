from pathlib import Path
from typing import Annotated

from typer import Option

from impugan.cli import options
from impugan.cli.console import say
from impugan.cli.models import prepare, train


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
    from impugan.files import check_output
    from impugan.streaming import connected

    check_output(output, data, spec, table=False)
    origin, imputer = prepare(
        data, spec, None, method=method, effort=effort, device=device, seed=seed, settings=settings
    )
    with connected(scheduler):
        train(imputer, origin)
    imputer.save(output)
    schema = imputer.schema_
    say(f"Learnt {len(schema.modelled)} of {len(schema.columns)} columns from {origin.name}. Wrote {output}.")
