"""The `impugan` command. Heavy libraries are imported inside each command, so that --help is quick."""

from impugan.cli.app import app, main

__all__ = ["app", "main"]
