"""The `fastprep check` command."""

from collections.abc import Sequence
from typing import Annotated, Any

import fastprep as fp
from fastprep.cli.console import Console
from fastprep.cli.documents import ReportOutput, Samples, print_document
from fastprep.cli.shared import Inputs, command, option
from fastprep.core.read_keywords import Flag
from fastprep.errors import DataError


def _create_limit_option(description: str) -> Flag:
    return option(description, metavar="FRACTION")


@command
def check(
    console: Console,
    inputs: Inputs,
    fitted: Annotated[str, option("The fitted file to compare with.", metavar="FILE")],
    output: ReportOutput = None,
    max_missing: Annotated[
        str, _create_limit_option("The maximum rise in the null fraction (5%).")
    ] = "5%",
    max_unseen: Annotated[
        str, _create_limit_option("The maximum fraction of unseen categories (1%).")
    ] = "1%",
    max_out_of_range: Annotated[
        str, _create_limit_option("The maximum fraction out of range (1%).")
    ] = "1%",
    max_shift: Annotated[
        str, _create_limit_option("The largest shift in distribution (0.1).")
    ] = "0.1",
    max_invalid: Annotated[
        str, _create_limit_option("The maximum fraction of bad values that the fit rejects (1%).")
    ] = "1%",
    ignore: Annotated[
        Sequence[str], option("A column to exclude.", metavar="COLUMN", is_repeatable=True)
    ] = (),
    samples: Samples = True,
    **options: Any,
) -> None:
    """Compare a new batch with the training data. A breach exits with 1.

    Example: fastprep check today.csv --fitted fitted.json -o check.html
    """
    result = fp.Fitted.load(fitted, options.get("storage_options")).check(
        inputs,
        output,
        max_missing=max_missing,
        max_unseen=max_unseen,
        max_out_of_range=max_out_of_range,
        max_shift=max_shift,
        max_invalid=max_invalid,
        ignore=ignore,
        samples=samples,
        **options,
    )
    print_document(console, str(result), output)
    if not result.ok:
        raise DataError(
            t"{result.headline}. Correct the batch, raise a limit, or fit again.",
            code="drift_detected",
        )
