"""Self-contained HTML reports: text, tables and inline figures, with nothing loaded from elsewhere."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jinja2

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Part:
    """A headed part of a report. `rows` is a table, whose columns are the keys of its mappings."""

    title: str
    paragraphs: Sequence[str] = ()
    rows: Sequence[Mapping[str, Any]] = ()
    figures: Sequence["Figure"] = ()


def score_rows(candidates: Mapping[str, Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{"method": method, **scores} for method, scores in candidates.items()]


def columns_of(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for row in rows for key in row))


def format_cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(format_cell, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return "" if value is None else str(value)


def _data_url(figure: "Figure") -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def render_report(title: str, parts: Sequence[Part], *, signature: bool = False) -> str:
    """The page. `signature` ends it with lines for an approver's name, date and signature."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("hemogate.pipelines", "."), autoescape=True)
    environment.filters.update(cell=format_cell, columns=columns_of, data_url=_data_url)
    return environment.get_template("report.html").render(title=title, parts=parts, signature=signature)
