"""Measures the cell-level accuracy of `suggest(repair=True)` followed by `clean`.

Usage: python -m benchmarks.repair_accuracy LABELED_DIRECTORY REAL_DIRECTORY

LABELED_DIRECTORY has pairs NAME_dirty.csv and NAME_clean.csv that correspond by position. Each
CSV file in REAL_DIRECTORY is repaired as it is, and again with typos injected into its text.
"""

import argparse
import random
import re
import string
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import polars as pl

import fastprep as fp

TYPO_FRACTION = 0.02
TYPO_KINDS = ("delete", "insert", "substitute", "transpose", "double")
_SENTINELS = {"", "empty", "n/a", "?"}
_QUANTITY = re.compile(r"(-?[\d.]+)\s*(%|[a-z]+)?")


@dataclass
class Score:
    wrong_count: int = 0
    repaired_count: int = 0
    miscorrected_count: int = 0
    """Wrong cells that were changed to another wrong value."""
    damaged_count: int = 0
    """Correct cells that were changed."""

    def format(self) -> str:
        changed_count = self.repaired_count + self.miscorrected_count + self.damaged_count
        f1 = 2 * self.repaired_count / max(changed_count + self.wrong_count, 1)
        return (
            f"wrong {self.wrong_count:5}  repaired {self.repaired_count:5}  miscorrected "
            f"{self.miscorrected_count:3}  damaged {self.damaged_count:3}  F1 {f1:.3f}"
        )


def is_equivalent(actual: object, text: str | None) -> bool:
    """Whether `actual` is `text` but for type, letter case, a sentinel or a removed unit."""
    text = (text or "").lower()
    if actual is None:
        return text in _SENTINELS
    if isinstance(actual, int | float) and (match := _QUANTITY.fullmatch(text)):
        scales = (1, 0.01) if match[2] == "%" else (1,)
        return any(abs(actual - float(match[1]) * scale) < 1e-9 for scale in scales)
    return str(actual).lower() == text


def score_labeled(dirty_path: Path, clean_path: Path) -> Score:
    actual = fp.suggest(dirty_path, repair=True).clean(dirty_path).data
    dirty, clean = (pl.read_csv(path, infer_schema=False) for path in (dirty_path, clean_path))
    score = Score()
    for columns in zip(actual, dirty, clean, strict=True):
        for new, old, expected in zip(*columns, strict=True):
            is_correct = is_equivalent(new, expected)
            if old == expected:
                score.damaged_count += not is_correct
                continue
            score.wrong_count += 1
            score.repaired_count += is_correct
            score.miscorrected_count += not is_correct and str(new or "") != (old or "")
    return score


def inject_typo(text: str, kind: str, rng: random.Random) -> str:
    index, letter = rng.randrange(len(text) - 1), rng.choice(string.ascii_lowercase)
    head, character, tail = text[:index], text[index], text[index + 1 :]
    return (
        head
        + {
            "delete": tail,
            "insert": letter + character + tail,
            "substitute": letter + tail,
            "transpose": tail[0] + character + tail[1:],
            "double": character * 2 + tail,
        }[kind]
    )


def inject_typos(table: pl.DataFrame, rng: random.Random) -> pl.DataFrame:
    """Corrupt values of three or more characters in every string column, unique ones included."""
    columns = []
    for series in table.select(pl.col(pl.String)):
        values = [
            inject_typo(value, rng.choice(TYPO_KINDS), rng)
            if value and len(value) >= 3 and rng.random() < TYPO_FRACTION
            else value
            for value in series
        ]
        columns.append(pl.Series(series.name, values, pl.String))
    return table.with_columns(columns)


def score_repairs(dirty: pl.DataFrame, clean: pl.DataFrame) -> tuple[Score, Score]:
    """Score the suggested `Repair` steps on all cells, and on values that occur 20 times."""
    steps = [step for step in fp.suggest(dirty, repair=True).steps if isinstance(step, fp.Repair)]
    actual = fp.Recipe(*steps).clean(dirty).data
    overall, frequent = Score(), Score()
    for name in clean.select(pl.col(pl.String)).columns:
        counts = Counter(clean[name])
        for new, old, expected in zip(actual[name], dirty[name], clean[name], strict=True):
            for score in (overall, frequent) if counts[expected] >= 20 else (overall,):
                score.wrong_count += old != expected
                score.repaired_count += old != expected == new
                score.miscorrected_count += old != expected and new not in (old, expected)
                score.damaged_count += old == expected != new
    return overall, frequent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labeled_directory", type=Path)
    parser.add_argument("real_directory", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", fp.FastprepNotice)
    for dirty_path in sorted(arguments.labeled_directory.glob("*_dirty.csv")):
        name = dirty_path.name.removesuffix("_dirty.csv")
        score = score_labeled(dirty_path, dirty_path.with_name(f"{name}_clean.csv"))
        print(f"{name:26} labeled    {score.format()}")
    for path in sorted(arguments.real_directory.glob("*.csv")):
        table = fp.Recipe().clean(path).data
        changed_count = score_repairs(table, table)[0].damaged_count
        print(f"{path.stem:26} unmodified {changed_count} of {table.height * table.width} changed")
        dirty = inject_typos(table, random.Random(arguments.seed))
        overall, frequent = score_repairs(dirty, table)
        if overall.wrong_count:
            print(f"{'':26} all typos  {overall.format()}")
            print(f"{'':26} frequent   {frequent.format()}")


if __name__ == "__main__":
    main()
