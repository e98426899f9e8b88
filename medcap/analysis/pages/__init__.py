"""The pieces that self-contained HTML pages are made of. A page's template extends `pages/base.html`."""

from medcap.analysis.pages.charts import PALETTE, Series, histogram, line_chart, share_chart
from medcap.analysis.pages.rendering import render, thumbnail

__all__ = ["PALETTE", "Series", "histogram", "line_chart", "render", "share_chart", "thumbnail"]
