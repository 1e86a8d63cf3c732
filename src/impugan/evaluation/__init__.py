"""Make gaps on purpose, and find out how well they are filled."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from impugan.evaluation.amputation import ampute
    from impugan.evaluation.result import Evaluation
    from impugan.evaluation.trial import evaluate

__all__ = ["Evaluation", "ampute", "evaluate"]

# Imported on first use, so that making gaps doesn't load PyTorch.
_HOMES = {"Evaluation": "result", "ampute": "amputation", "evaluate": "trial"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
