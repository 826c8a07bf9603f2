"""The measurements of a benchmark, and their JSON file format."""

import json
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Self, override

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from fastprep.core.options import Options, validate_options
from fastprep.core.parallel import get_core_count
from fastprep.errors import UsageError
from fastprep.version import __version__

FORMAT, VERSION = "fastprep-baseline", 1
_LIBRARIES = ("polars", "numpy", "pyarrow", "scipy", "scikit-learn")


class TimedRun(Options):
    seconds: PositiveFloat
    calibration: PositiveFloat
    """The seconds of the calibration workload: the minimum of those before and after the run."""
    passes: dict[str, NonNegativeFloat]


class ProcessTimings(Options):
    """The timed runs of one new process."""

    peak_bytes: PositiveInt
    """The peak resident memory after the untimed warm-up run."""
    runs: list[TimedRun] = Field(min_length=1)


class ColumnDigest(Options):
    digest: str
    sums: tuple[float, float, int] | None = None
    """For floats: a weighted sum, the norm of its terms, and a checksum of non-finite values."""


class JobOutcome(Options):
    rows_in: NonNegativeInt
    rows_out: NonNegativeInt
    source_reads: NonNegativeInt
    bytes_spilled: NonNegativeInt
    output_bytes: NonNegativeInt
    digest: str
    columns: dict[str, ColumnDigest]


class MachineInfo(Options):
    processor: str
    cores: PositiveInt
    system: str

    @classmethod
    def detect(cls) -> Self:
        processor = platform.machine()
        with suppress(OSError, StopIteration):
            lines = Path("/proc/cpuinfo").read_text().splitlines()
            processor = next(line for line in lines if line.startswith("model name")).partition(
                ": "
            )[2]
        return cls(processor=processor, cores=get_core_count(), system=platform.system())

    @override
    def __str__(self) -> str:
        return f"{self.cores} x {self.processor}, {self.system}"


class Baseline(Options):
    recipe: str
    """A digest of the steps and options."""
    versions: dict[str, str]
    machine: MachineInfo
    outcome: JobOutcome
    processes: list[ProcessTimings] = Field(min_length=1)

    @property
    def runs(self) -> list[TimedRun]:
        return [run for process in self.processes for run in process.runs]

    @property
    def seconds(self) -> float:
        return median(run.seconds for run in self.runs)

    @property
    def pass_seconds(self) -> dict[str, float]:
        runs = self.runs
        return {name: median(run.passes.get(name, 0) for run in runs) for name in runs[0].passes}

    @property
    def peak_bytes(self) -> int:
        return int(median(process.peak_bytes for process in self.processes))

    def to_json(self) -> str:
        data = {"format": FORMAT, "version": VERSION, **self.model_dump()}
        return json.dumps(data, indent=1) + "\n"

    @classmethod
    def from_json(cls, text: str, name: str) -> Self:
        data = None
        with suppress(ValueError, RecursionError):
            data = json.loads(text)
        if not isinstance(data, dict) or data.pop("format", None) != FORMAT:
            raise UsageError(
                t"{name} is not a baseline. Create one with `fastprep bench --save`.",
                code="not_a_baseline",
            )
        if (version := data.pop("version", None)) != VERSION:
            raise UsageError(
                t"{name} is a baseline of version {version}, and this fastprep reads version "
                t"{VERSION}. Upgrade fastprep, or save the baseline again.",
                code="unsupported_baseline_version",
                version=version,
            )
        try:
            return validate_options(cls, data, name)
        except UsageError as error:
            raise UsageError(
                t"{error.message} The baseline is damaged. Save it again.", code="damaged_baseline"
            ) from None


def get_library_versions() -> dict[str, str]:
    versions = {"fastprep": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
