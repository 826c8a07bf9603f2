"""Runs the command line, and interrupts it around a call: `interrupted.py TARGET ACTION ARGS`."""

import os
import pkgutil
import signal
import sys

from fastprep.cli import main


def run_interrupted():
    target, action = sys.argv.pop(1), sys.argv.pop(1)
    owner_name, _, function_name = target.rpartition(".")
    owner = pkgutil.resolve_name(owner_name)
    original = getattr(owner, function_name)

    def call_with_interruption(*arguments, **options):
        if action == "pause_before":  # Pauses once, until the test writes a line.
            setattr(owner, function_name, original)
            print("paused", flush=True)
            sys.stdin.readline()
            return original(*arguments, **options)
        if action == "kill_after":
            original(*arguments, **options)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(owner, function_name, call_with_interruption)
    main()


if __name__ == "__main__":
    run_interrupted()
