"""The fastprep command, made to wait at one point of its run: `paused.py POINT ARGUMENTS...`.

It prints a line at that point, and resumes when it receives a line on standard input.
"""

import itertools
import os
import sys

from fastprep.cli import main

# The audit event, a substring of its path, and the number of matching events to skip.
PAUSE_POINTS = {
    "reading": ("open", "input.csv", 2),
    "spilling": ("open", "fastprep-scratch-", 2),
    "writing": ("open", "rejects.csv.fastprep-staging/new", 0),
    "renaming": ("os.rename", "report.json.fastprep-staging/new", 0),
}


def pause_at(event_name, path_fragment, skip_count):
    count = itertools.count()

    def audit_hook(event, arguments):
        if event == event_name and path_fragment in str(arguments[0]) and next(count) == skip_count:
            os.write(1, b"waiting\n")
            os.read(0, 1)

    sys.addaudithook(audit_hook)


if __name__ == "__main__":
    if point := PAUSE_POINTS.get(sys.argv.pop(1)):
        pause_at(*point)
    main()
