"""Pages and Matplotlib figures that show where the gaps were and what was done about them."""

from impugan.errors import require

for _module in ("jinja2", "matplotlib"):
    require(_module, "report", "The report")

from impugan.report.page import Report  # noqa: E402
from impugan.report.reports import (  # noqa: E402
    evaluation_report,
    fusion_report,
    gaps_report,
    imputation_report,
)

__all__ = ["Report", "evaluation_report", "fusion_report", "gaps_report", "imputation_report"]
