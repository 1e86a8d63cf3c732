"""Gets a command its table and its model, loaded or trained."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import impugan
from impugan.cli.console import progress, say
from impugan.cli.options import model_arguments
from impugan.errors import ImpuganError

if TYPE_CHECKING:
    from impugan.files import Origin
    from impugan.imputer import ImpuGAN


def prepare(data: Path, spec: Path | None, model: Path | None, **chosen: Any) -> tuple[Origin, ImpuGAN]:
    """The open table with the model to use, which still has to be trained if `model` is `None`.

    `chosen` are the options, as `model_arguments` takes them.
    """
    from impugan.files import open_table, read_spec

    declared, file = read_spec(spec)
    if model is None:
        origin = open_table(data, declared, file)
        return origin, impugan.ImpuGAN(**model_arguments(origin.spec, **chosen))
    if chosen["method"] != "hybrid" or chosen["effort"] or chosen["settings"]:
        raise ImpuganError("--method, --effort and --set are for training. Give them to `impugan fit`.")
    imputer = impugan.ImpuGAN.load(model, chosen["device"] or "auto")
    if not _is_part(declared.to_mapping(), imputer.spec_.to_mapping()):
        raise ImpuganError(
            f"The spec differs from the one that {model} was fitted with. Fit again with it; "
            "beside --model, only its [file] table can be new."
        )
    imputer.set_params(random_state=chosen["seed"], fill=chosen.get("fill", "draw"))
    return open_table(data, imputer.spec_, file, imputer.schema_), imputer


def train(imputer: ImpuGAN, origin: Origin) -> int:
    """Returns the number of rows that were used."""
    from impugan.files import naming
    from impugan.streaming import fit_file

    with naming(origin.name), progress("Training") as advance:
        used = fit_file(imputer, origin, advance).rows.height
    if used < origin.rows:
        say(f"Trained on {used:,} of {origin.rows:,} rows, with levels and ranges from all of them.")
    return used


def _is_part(part: object, whole: object) -> bool:
    """Whether a spec says nothing that the model's doesn't. The model file holds dates as text."""
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(_is_part(value, whole.get(key, {})) for key, value in part.items())
    return part == whole or str(part) == whole
