"""Draw docs/performance.png from the first table of docs/performance.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"


def main() -> None:
    table = re.search(r"(?m)(^\|.*\n)+", (DOCS_DIRECTORY / "performance.md").read_text("utf-8"))[0]
    rows = [line.strip("|").split("|") for line in table.splitlines()[2:]]
    tools = [row[0].strip() for row in rows]
    colors = ["#2563eb" if tool == "fastprep" else "#9ca3af" for tool in tools]
    figure = Figure(figsize=(9, 2.4), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, title, column_index in zip(panels, ("Seconds", "Peak MiB"), (1, 3), strict=True):
        labels = [row[column_index].strip() for row in rows]
        bars = axes.barh(tools, [float(label.replace(",", "")) for label in labels], color=colors)
        axes.bar_label(bars, labels, padding=3)
        axes.set(title=title, xticks=[], xmargin=0.15, frame_on=False)
        axes.tick_params(left=False)
    panels[0].invert_yaxis()
    figure.savefig(DOCS_DIRECTORY / "performance.png", dpi=100)


if __name__ == "__main__":
    main()
