"""Spell the lines of a spec that a message offers."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

BLANK = "..."  # stands where only the user knows the answer


def spec_lines(source: str | None = None, /, **settings: Any) -> str:
    """Indented TOML for one source's settings, or for the top of the spec if `source` is None."""
    heading = "# at the top of the spec" if source is None else f"[sources.{_key(source)}]"
    lines = [heading, *(f"{name} = {_value(value)}" for name, value in settings.items())]
    return "".join(f"\n    {line}" for line in lines)


def _key(name: object) -> str:
    return str(name) if re.fullmatch(r"[A-Za-z0-9_-]+", str(name)) else _value(str(name))


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{_key(name)} = {_value(item)}" for name, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False, default=str)
