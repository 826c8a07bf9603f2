"""The process of a worker host: `python -m MODULE HOST MEMORY_LIMIT DIRECTORY`.

It restarts its Dask worker by forking, which is much faster than a nanny. To inject a fault, write
its name to `DIRECTORY/FUNCTION.armed`. The first worker to call that function suffers it.
"""

import asyncio
import functools
import os
import signal
import sys
import traceback
from pathlib import Path

import distributed
import obstore  # noqa: F401

from fastprep.engine import scan
from fastprep.engine.scheduling import dask_outputs, dask_splits, dask_worker  # noqa: F401
from tests.engine.scheduling.namespaces import ADDRESSES, SCHEDULER_ADDRESS, run_ip


def inject_faults(module, function_name, host, directory):
    function = getattr(module, function_name)

    @functools.wraps(function)
    def call_with_fault(*arguments, **keywords):
        claim = directory / f"{host}.{function_name}.{os.urandom(4).hex()}.injected"
        try:
            fault = (directory / f"{function_name}.armed").rename(claim).read_text()
        except FileNotFoundError:
            return function(*arguments, **keywords)
        if fault == "partition":
            run_ip("link", "set", "eth0", "down")
        try:
            return function(*arguments, **keywords)
        finally:
            if fault == "kill":  # The attempt has written its files, but reported nothing.
                os.kill(os.getpid(), signal.SIGKILL)

    setattr(module, function_name, call_with_fault)


async def run_worker(host, memory_limit):
    options = {"nthreads": 1, "memory_limit": memory_limit, "dashboard": False}
    async with distributed.Worker(SCHEDULER_ADDRESS, host=ADDRESSES[host], **options) as worker:
        await worker.finished()


def main(host, memory_limit, directory):
    inject_faults(scan, "_read_batch", host, Path(directory))
    inject_faults(dask_worker, "run_items", host, Path(directory))
    inject_faults(dask_outputs, "_write_attempt", host, Path(directory))
    while True:
        if pid := os.fork():
            os.waitpid(pid, 0)
            continue
        try:
            asyncio.run(run_worker(host, memory_limit))
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
