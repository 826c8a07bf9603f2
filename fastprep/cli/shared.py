"""The flags that commands share, and the decorator that handles their errors and signals."""

import inspect
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Annotated, Any, Literal

import click

from fastprep.cli.console import Console
from fastprep.cli.flags import build_keyword_options, build_option, get_flag_names, parse_keywords
from fastprep.core.read_keywords import Flag
from fastprep.errors import FastprepError, FastprepNotice, MachineError
from fastprep.messages import Message, Option

_INPUTS_HELP = "IN: Files, globs, directories, Delta tables or a database URI; - is standard input."


def option(
    description: str, *names: str, metavar: str | None = None, is_repeatable: bool = False
) -> Flag:
    return Flag(description, metavar, names, is_repeatable)


Inputs = list[str]
Output = Annotated[
    str,
    option(
        "A file, whose extension sets the format; a directory of Parquet files, ending in /; "
        "a Delta table; a database URI; or -.",
        "-o",
        "--output",
        metavar="OUT",
    ),
]
PartitionBy = Annotated[
    Sequence[str],
    option(
        "Write a Hive-partitioned directory by this column.", metavar="COLUMN", is_repeatable=True
    ),
]
OutputMode = Annotated[
    Literal["replace", "replace_partitions"] | None,
    option(
        "replace: the whole directory. replace_partitions: only those that this run writes.",
        "--mode",
        metavar="MODE",
    ),
]
LoadMode = Annotated[
    Literal["replace", "replace_partitions", "append", "upsert"] | None,
    option(
        "replace: the whole output. replace_partitions: only those that this run writes. "
        "append, upsert: load each new file into a Delta or database table.",
        "--mode",
        metavar="MODE",
    ),
]
OutputTable = Annotated[str | None, option("The table to write in a database.", metavar="NAME")]
Key = Annotated[
    Sequence[str],
    option("A column that identifies a row, for upsert.", metavar="COLUMN", is_repeatable=True),
]
OrderBy = Annotated[
    Sequence[str],
    option("The column whose greatest value wins an upsert.", metavar="COLUMN", is_repeatable=True),
]
NewColumnPolicy = Annotated[
    Literal["raise", "add"],
    option("The action for a column that the output table lacks.", metavar="raise|add"),
]
OutputFormat = Annotated[
    str | None,
    option("The output's format, if its extension does not identify it.", metavar="NAME"),
]


Quiet = Annotated[bool, option("Print errors only.", "-q", "--quiet")]
JsonLogs = Annotated[
    bool, option("Print one JSON object per line on standard error.", "--json-logs")
]

_KEYWORD_OPTIONS = build_keyword_options()
_CONSOLE_OPTIONS = [build_option("quiet", Quiet, False), build_option("json_logs", JsonLogs, False)]


class _SignalInterrupt(KeyboardInterrupt):
    """Raised by a termination signal, whose number is its argument."""


def command(function: Callable[..., None]) -> click.Command:
    """Turn `function(console, inputs, ..., **options)` into a command with the shared flags.

    `options` receives the read and run options, as keywords for the Python call.
    """
    own_parameters = list(inspect.signature(function).parameters.values())[2:-1]
    own_options = [build_option(own.name, own.annotation, own.default) for own in own_parameters]
    options = own_options + _KEYWORD_OPTIONS + _CONSOLE_OPTIONS

    def run_command(inputs: Sequence[str], quiet: bool, json_logs: bool, **arguments: Any) -> None:
        names = [str(keyword.name) for keyword in _KEYWORD_OPTIONS]
        flag_values = {name: arguments.pop(name) for name in names}
        if (thread_count := flag_values["threads"] or 0) > 0 and "polars" not in sys.modules:
            os.environ["POLARS_MAX_THREADS"] = str(thread_count)  # Polars reads it at import.
        console = Console(quiet, json_logs, get_flag_names(options))

        def call_function() -> None:
            keywords = parse_keywords(flag_values)
            function(console, list(inputs), **arguments, **keywords, progress=console.show_progress)

        with console, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", FastprepNotice)
            warnings.showwarning = lambda warning, *_, **__: console.print_warning(warning)
            exit_status = _run_for_exit_status(call_function, console)
        raise click.exceptions.Exit(exit_status)

    inputs_argument = click.Argument(["inputs"], nargs=-1, required=True, metavar="IN...")
    return click.Command(
        function.__name__,
        callback=run_command,
        params=[inputs_argument, *options],
        help=f"{inspect.getdoc(function)}\n\n{_INPUTS_HELP}",
    )


def _run_for_exit_status(function: Callable[[], None], console: Console) -> int:
    """Call `function`, print its error if it fails, and return the exit status."""

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        for number in previous_handlers:  # A second signal must not interrupt the cleanup.
            signal.signal(number, signal.SIG_IGN)
        raise _SignalInterrupt(signal_number)

    names = [name for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [signal.Signals[name] for name in names]
    previous_handlers = {number: signal.getsignal(number) for number in numbers}
    for number, handler in previous_handlers.items():
        if number == signal.SIGINT or handler != signal.SIG_IGN:  # Respect `nohup`.
            signal.signal(number, handle_signal)
    try:
        function()
    except FastprepError as error:
        message, exit_status = error.message, error.exit_status
    except MemoryError:
        message = Message(
            t"The machine ran out of memory. Set a lower {Option('memory')}.", code="out_of_memory"
        )
        exit_status = MachineError.exit_status
    except KeyboardInterrupt as interrupt:
        is_signal = isinstance(interrupt, _SignalInterrupt)
        cause = signal.Signals(interrupt.args[0]) if is_signal else signal.SIGINT
        message = Message(
            t"Interrupted by {cause.name}. No output is left half written.", code="interrupted"
        )
        exit_status = 128 + cause
    else:
        return 0
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
    console.print_error(message, exit_status)
    return exit_status
