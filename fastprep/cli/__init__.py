"""The `fastprep` command: a thin wrapper around the Python calls."""

import importlib
import sys
from typing import override

import click

from fastprep.cli.process import configure_process, skip_teardown
from fastprep.version import __version__

# Each is the function of that name in the module of that name, loaded when it is needed.
COMMANDS = ("clean", "fit", "transform", "explain", "profile", "suggest", "split", "check", "bench")

_HELP = """Clean tables of any size, exactly and fast, and report every dropped row.

Example: fastprep clean raw.csv -o clean.parquet --recipe recipe.yaml --rejects rejects.csv

Exit status: 0 done, 1 the data failed, 2 wrong usage or recipe, 3 the machine failed.
"""


class _OrderedGroup(click.Group):
    """Lists its commands in the order of `COMMANDS`, not alphabetically."""

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def build_application(commands: tuple[str, ...] = COMMANDS) -> click.Group:
    application = _OrderedGroup(
        "fastprep",
        [getattr(importlib.import_module(f"{__name__}.{name}"), name) for name in commands],
        help=_HELP,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    version_option = click.version_option(
        __version__, message="fastprep %(version)s", help="Show the version."
    )
    return version_option(application)


def main() -> None:
    configure_process(uses_cluster=any(argument.startswith("--cluster") for argument in sys.argv))
    requested_commands = tuple(name for name in COMMANDS if sys.argv[1:2] == [name])
    with skip_teardown():
        build_application(requested_commands or COMMANDS)(prog_name="fastprep")
