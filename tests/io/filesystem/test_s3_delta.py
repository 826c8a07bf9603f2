import polars as pl

import fastprep as fp


def test_upsert_from_and_to_s3(bucket):
    def load():
        return fp.Recipe(fp.Rule("id", min=0)).clean(
            f"{bucket.url}/landing/",
            f"{bucket.url}/orders",
            f"{bucket.url}/rejects",
            output_format="delta",
            mode="upsert",
            key="id",
            storage_options=bucket.options,
        )

    bucket.put("landing/1.csv", b"id,amount\n1,10\n2,20\n-1,0\n")
    load()
    bucket.put("landing/2.csv", b"id,amount\n2,21\n3,30\n")
    assert load().report.files_skipped == 1
    result = load()
    assert result.report.files_skipped == 2

    expected = pl.DataFrame({"id": [1, 2, 3], "amount": [10, 21, 30]})
    assert result.data.collect().sort("id").equals(expected)
    assert (
        fp.read(f"{bucket.url}/orders", storage_options=bucket.options).sort("id").equals(expected)
    )
    assert len([key for key in bucket.files() if key.startswith("rejects/")]) == 2
