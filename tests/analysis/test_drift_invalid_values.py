"""`check` tolerates unparsable values up to `max_invalid` only if `clean` would continue."""

import pytest

import fastprep as fp


def write_batch(path, row_count, invalid_count):
    values = ["oops"] * invalid_count + [str(index % 10) for index in range(row_count)]
    path.write_text("\n".join(["kg", *values[:row_count], ""]))
    return path


@pytest.mark.parametrize(
    "recipe",
    [fp.Recipe(read={"bad_values": "reject"}), fp.Recipe(fp.Cast({"kg": "int"}, errors="reject"))],
    ids=["reader", "cast"],
)
def test_rejected_values_pass_up_to_the_limit(recipe, tmp_path):
    fitted = recipe.fit(write_batch(tmp_path / "train.csv", 5000, 0))
    for row_count, invalid_count in ((20, 1), (2000, 20)):
        path = write_batch(tmp_path / "batch.csv", row_count, invalid_count)
        check = fitted.check(path)
        assert check.ok
        assert "type" in [note.kind for note in check.notes]
        assert fitted.clean(path).report.rows_rejected == invalid_count
        assert not fitted.check(path, max_invalid=0).ok
    path = write_batch(tmp_path / "batch.csv", 2000, 21)
    assert [breach.kind for breach in fitted.check(path).breaches] == ["type"]
    assert fitted.check(path, max_invalid="2%").ok


@pytest.mark.parametrize("recipe", [fp.Recipe(), fp.Recipe(fp.Cast({"kg": "int"}))], ids=repr)
def test_value_that_would_fail_clean_is_a_breach(recipe, tmp_path):
    fitted = recipe.fit(write_batch(tmp_path / "train.csv", 5000, 0))
    check = fitted.check(write_batch(tmp_path / "batch.csv", 2000, 1))
    assert [breach.kind for breach in check.breaches] == ["type"]
