"""Small files are parsed together, with the same results as when parsed separately."""

import pickle
from decimal import Decimal

import polars as pl
import pytest

import fastprep as fp
from fastprep.engine.scan import read_rows
from fastprep.io.read import ReadOptions, open_source, scan_task
from fastprep.io.read.conversion import BatchEvidence

HEADER, ROWS = "n,x,word\n", "1,2.5,ash\n2,,NA\n"
FILE_BODIES = {
    "plain": ROWS,
    "no final newline": ROWS[:-1],
    "crlf": ROWS.replace("\n", "\r\n"),
    "lone cr": "1,2.5,a\r2,3.5,b\r",
    "no rows": "",
    "empty line": "\n" + ROWS,
    "short line": "1,2.5\n" + ROWS,
    "truncated": ROWS + "3,4",
    "multi-line field": '1,2.5,"a\nb"\n',
    "open quote": '1,2.5,"a\n',
    "closing quote": '1,2.5,a"\n',
    "extra fields": "1,2.5,a,b\n" + ROWS,
    "type mismatch": "x,2.5,a\n" + ROWS,
    "null token": "NA,2.5,a\n" + ROWS,
    "leading zero": "01,2.5,a\n" + ROWS,
    "totals": ROWS + "Total,2.5,\n",
    "repeated header": ROWS + HEADER + ROWS,
}


def summarize_batches(batches):
    """Return the suspect tokens of all `batches`, and each one's rows, counts and evidence."""
    tokens, summaries = set(), []
    for batch in batches:
        evidence = batch.evidence or BatchEvidence()
        tokens.update(evidence.suspect_tokens.get("word", ()))
        rows = None if batch.frame is None else batch.frame.rows()
        summaries.append(
            (rows, batch.line_count, batch.is_fatal, evidence.line_events, evidence.type_evidence)
        )
    return tokens, summaries


@pytest.mark.parametrize("kind", FILE_BODIES)
def test_coalesced_files_match_separate_reads(read, kind):
    bodies = [ROWS] * 10 + [FILE_BODIES[kind], FILE_BODIES["closing quote"], ROWS]
    files = [read.write_file(HEADER + body) for body in bodies]
    tasks = list(open_source(files, ReadOptions(), scratch=None).create_scan_tasks(1 << 20))
    expected = summarize_batches([task.read() for task in pickle.loads(pickle.dumps(tasks))])
    assert summarize_batches(tasks[0].read_coalesced(tasks[1:])) == expected


def test_coalesced_groups_keep_their_rows_in_order(read, monkeypatch):
    monkeypatch.setattr(scan_task, "_MAX_COALESCED_FILE_COUNT", 4)
    files = [read.write_file(f"{HEADER}{n},1.5,a\n" + f"{n},2.5,b\n" * n) for n in range(21)]
    tasks = list(open_source(files, ReadOptions(), scratch=None).create_scan_tasks(1 << 20))
    assert read_rows(tasks)["n"].to_list() == [n for n in range(21) for _ in range(n + 1)]


@pytest.mark.parametrize("long_number", ["9007199254740993", "9" * 20, "1234567890123456.75"])
def test_decimal_scale_holds_for_every_file(read, long_number):
    files = [read.write_file("a,b\n0.03125,x\n"), read.write_file(f"a,b\n{long_number},y\n")]
    assert read.read_once(files)["a"].to_list() == [Decimal("0.03125"), Decimal(long_number)]


@pytest.mark.parametrize(
    "variant",
    [
        pl.DataFrame({"n": [7], "size": ["s"]}, {"n": pl.Int64, "size": pl.Enum(["s", "m"])}),
        pl.DataFrame({"n": [7.5], "size": ["xl"]}),
        pl.DataFrame({"size": ["xl"], "n": [7]}),
        pl.DataFrame({"n": [7], "size": ["xl"]}, {"n": pl.Int64, "size": pl.Enum(["xl"])}),
        pl.DataFrame(schema={"n": pl.Int64, "size": pl.Enum(["s", "m"])}),
    ],
    ids=["same", "types", "order", "categories", "no rows"],
)
def test_small_parquet_files_keep_their_own_rows_and_types(read, variant):
    regular = pl.DataFrame({"n": [1, 2], "size": pl.Series(["m", None], dtype=pl.Enum(["s", "m"]))})
    tables = [regular, regular[:1], variant, regular, regular]
    for number, table in enumerate(tables):
        table.write_parquet(read.directory / f"{number}.parquet")
    assert read.read_once(read.directory).to_dicts() == [
        row for table in tables for row in table.to_dicts()
    ]


@pytest.mark.parametrize("damaged", [slice(4, 60), slice(-200, -8)], ids=["pages", "footer"])
def test_error_names_the_corrupt_parquet_file(read, damaged):
    for number in range(4):
        pl.DataFrame({"n": range(100)}).write_parquet(read.directory / f"{number}.parquet")
    content = bytearray((read.directory / "2.parquet").read_bytes())
    content[damaged] = b"\xff" * len(content[damaged])
    read.write_file(bytes(content), "2.parquet")
    with pytest.raises(fp.DataError, match=r"2\.parquet cannot be read"):
        read.read_once(read.directory)
