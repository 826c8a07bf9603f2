"""Run a case's peer implementation: `python -m benchmarks.peers.run_case CASE TOOL INPUT OUTPUT`.

Prints the seconds spent loading the cases. The caller subtracts them, because a standalone script
would not have that cost.
"""

import importlib
import sys
import time

lazy from pyarrow import parquet

lazy from benchmarks.cases import load_cases

if __name__ == "__main__":
    case_name, tool, input_path, output_path = sys.argv[1:]
    library = importlib.import_module(tool)
    start_time = time.perf_counter()
    case = load_cases()[case_name]
    print(time.perf_counter() - start_time)
    if tool == "pandas":
        # Use the same dtypes as the in-process benchmark.
        frame = parquet.read_table(input_path).to_pandas(date_as_object=False)
        case.run_pandas(frame).to_parquet(output_path, compression="zstd", index=False)
    else:
        case.run_polars(library.scan_parquet(input_path)).lazy().sink_parquet(output_path)
