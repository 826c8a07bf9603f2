"""Count the client's bytes and the store's objects and requests, at 1x and 10x the rows.

The client, the scheduler, two single-threaded workers and a SeaweedFS server are separate hosts in
network namespaces, which needs root. Bytes are those of a host's network interface, and requests
are counted by the server.
"""

import argparse
import re
import shutil
import urllib.request
from collections import Counter
from pathlib import Path

from isal import igzip

import fastprep as fp
from benchmarks import datasets
from benchmarks.main_job import build_main_recipe
from tests.engine.scheduling import namespaces

MAX_OBJECT_RATIO = 13
MAX_CLIENT_FRACTION = 0.005
"""Of the additional input bytes at 10x. The client still describes each partition's tasks."""
_URL = f"s3://{namespaces.BUCKET}"


def count_requests() -> Counter[str]:
    """Return the server's counts by request type. GET includes HEAD, and PUT each uploaded part."""
    address = f"{namespaces.ADDRESSES['store']}:{namespaces.METRICS_PORT}"
    with urllib.request.urlopen(f"http://{address}/metrics") as response:
        text = response.read().decode()
    counts = Counter[str]()
    for kind, count in re.findall(
        r'^SeaweedFS_s3_request_total\{.*type="(\w+)"\} (\S+)', text, re.M
    ):
        counts[kind] += int(float(count))
    return counts


def run_job(job: fp.Recipe | fp.Fitted, input_name: str, output_name: str) -> Counter[str]:
    """Run `job` with every file in the store, and return its requests."""
    paths = (f"{_URL}/{name}" for name in (input_name, output_name, "rejects.parquet"))
    options = {"temp_dir": f"{_URL}/scratch", "storage_options": namespaces.STORAGE_OPTIONS}
    counts_before = count_requests()
    with namespaces.connect_client() as client:
        job.clean(*paths, mode="replace", cluster=client, **options)
    return count_requests() - counts_before


def measure_job(
    cluster: namespaces.NamespaceCluster, job: fp.Recipe | fp.Fitted, path: Path, output_name: str
) -> dict[str, int]:
    def count_bytes() -> Counter[str]:
        sent, received = cluster.get_transferred_bytes("store")
        client_bytes = sum(cluster.get_transferred_bytes("client"))
        return Counter(
            {"Client bytes": client_bytes, "Bytes read": sent, "Bytes written": received}
        )

    bytes_before = count_bytes()
    requests = cluster.call(run_job, job, path.name, output_name, timeout_seconds=3600)
    return {
        "Input bytes": path.stat().st_size,
        **(count_bytes() - bytes_before),
        "Objects written": requests["PUT"] + requests["COPY"],
        "Requests": requests.total(),
    }


def get_gzip_csv(row_count: int) -> Path:
    def compress_file(path: Path) -> None:
        with datasets.get_main_csv(row_count).open("rb") as text, igzip.open(path, "wb") as file:
            shutil.copyfileobj(text, file)

    return datasets.get_cached_path(f"main-{row_count}.csv.gz", compress_file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="the row count at 1x")
    row_count = parser.parse_args().rows
    if reason := namespaces.find_missing_requirement():
        raise SystemExit(reason)
    recipe = build_main_recipe()
    fitted = recipe.fit(datasets.get_main_csv(row_count))
    jobs = {
        "Main job, CSV to a directory": (recipe, datasets.get_main_csv, "clean/"),
        "Fitted, CSV to a directory": (fitted, datasets.get_main_csv, "clean/"),
        "Fitted, gzip to one file": (fitted, get_gzip_csv, "clean.parquet"),
    }
    failed_jobs = []
    print("| Job | Measure | 1x | 10x | Ratio |\n|---|---|--:|--:|--:|")
    with (
        datasets.create_output_directory() as directory,
        namespaces.start_cluster(directory, memory_limit="4GB") as cluster,
    ):
        for name, (job, get_input, output_name) in jobs.items():
            measurements = []
            for path in map(get_input, (row_count, 10 * row_count)):
                cluster.call(namespaces.upload_file, path)
                measurements.append(
                    measure_job(cluster, job, path, f"{len(measurements)}/{output_name}")
                )
            small, large = measurements
            ratios = {measure: large[measure] / small[measure] for measure in small}
            growth = {measure: large[measure] - small[measure] for measure in small}
            for measure, ratio in ratios.items():
                counts = f"{small[measure]:,} | {large[measure]:,}"
                print(f"| {name} | {measure} | {counts} | {ratio:.1f} |")
            if (
                growth["Client bytes"] > MAX_CLIENT_FRACTION * growth["Input bytes"]
                or ratios["Objects written"] > MAX_OBJECT_RATIO
            ):
                failed_jobs.append(name)
    if failed_jobs:
        raise SystemExit(f"The client's bytes or the object count grew too much in: {failed_jobs}")


if __name__ == "__main__":
    main()
