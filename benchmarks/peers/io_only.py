"""Read and write with Polars' defaults and no steps: the I/O cost of the main job."""

from benchmarks.peers import parse_arguments
from benchmarks.peers.with_polars import scan_input, write_output

if __name__ == "__main__":
    job, output_path = parse_arguments()
    write_output(scan_input(job), output_path)
