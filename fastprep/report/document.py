"""The base class of profiles and drift checks: text, JSON, HTML and notebook output."""

import html
import importlib.util
from typing import Any

from fastprep.errors import UsageError, import_extra
from fastprep.io.filesystem.discovery import PathLike
from fastprep.report.json_data import format_json
lazy from fastprep.io.write import write_text


def infer_report_format(path: PathLike) -> str:
    """Return `json`, `txt` or `html`. Raise if the extension or the `plot` extra is missing."""
    report_format = "json" if path == "-" else str(path).rpartition(".")[2].lower()
    if report_format not in ("json", "txt", "html"):
        raise UsageError(
            t"The report {str(path)!r} must end in .json, .html or .txt.",
            code="unknown_report_format",
            path=str(path),
        )
    if report_format == "html":
        for package in ("jinja2", "matplotlib"):
            if importlib.util.find_spec(package) is None:
                import_extra(package, "plot")
    return report_format


class Document:
    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_html(self) -> str:
        """Return a self-contained page that loads no other file or URL."""
        raise NotImplementedError

    def to_json(self) -> str:
        return format_json(self.to_dict())

    def render(self, report_format: str) -> str:
        return {"json": self.to_json, "html": self.to_html, "txt": lambda: f"{self}\n"}[
            report_format
        ]()

    def save(self, path: PathLike, storage_options: dict[str, Any] | None = None) -> None:
        """Write a .html, .json or .txt file to `path`, with `storage_options` if it is remote."""
        write_text(path, self.render(infer_report_format(path)), storage_options)

    def _repr_html_(self) -> str | None:
        try:
            page = html.escape(self.to_html())
        except UsageError:  # Without the `plot` extra, a notebook shows the text.
            return None
        # An iframe isolates the page's styles from the notebook's.
        style = "width:100%;height:720px;border:0;resize:vertical"
        return f'<iframe sandbox title="fastprep" style="{style}" srcdoc="{page}"></iframe>'
