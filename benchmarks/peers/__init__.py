"""The main job in other tools: `python -m benchmarks.peers.NAME PARAMETERS_JSON OUTPUT`."""

import json
import sys
from dataclasses import dataclass, field


@dataclass(frozen=True)
class JobParameters:
    """The main job: deduplicate, impute, filter by IQR, then filter by z-score."""

    input_path: str = ""
    median_columns: list[str] = field(default_factory=lambda: ["age", "income"])
    mean_columns: list[str] = field(default_factory=lambda: ["score"])
    mode_columns: list[str] = field(default_factory=lambda: ["region", "plan"])
    iqr_columns: list[str] = field(default_factory=lambda: ["income"])
    zscore_columns: list[str] = field(default_factory=lambda: ["balance"])
    date_columns: list[str] = field(default_factory=lambda: ["joined"])
    key_columns: list[str] | None = None
    keep: str = "first"
    output_suffix: str = ".parquet"
    writes_rejects: bool = False
    """Applies only to fastprep, which then does more work than its peers."""


def parse_arguments() -> tuple[JobParameters, str]:
    """Return the job and the output path from `sys.argv`."""
    return JobParameters(**json.loads(sys.argv[1])), sys.argv[2]
