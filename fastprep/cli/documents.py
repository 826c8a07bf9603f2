"""The flags and output of the commands that describe a table."""

import sys
from collections.abc import Sequence
from typing import Annotated

from fastprep.cli.console import Console
from fastprep.cli.shared import option
lazy from fastprep.io.filesystem.errors import translate_os_errors

ReportOutput = Annotated[
    str | None,
    option(
        "Write .html, .json or .txt; - is JSON on standard output.",
        "-o",
        "--output",
        metavar="FILE",
    ),
]
Target = Annotated[str | None, option("The column to predict.", metavar="COLUMN")]
Ids = Annotated[
    Sequence[str], option("A column of ids.", "--id", metavar="COLUMN", is_repeatable=True)
]
Samples = Annotated[
    bool, option("Whether to show values from the table.", "--samples/--no-samples")
]


def print_document(console: Console, text: str, output: str | None) -> None:
    """Print `text` on standard output, unless the command wrote it to `output`."""
    if output is None:
        encoding = sys.stdout.encoding or "utf-8"
        text = console.render_message(text).rstrip("\n")
        with translate_os_errors("writing standard output"):
            print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    elif output != "-":
        console.print_result(f"Saved {output}")
