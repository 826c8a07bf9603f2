"""Deduplicate historical_50k with Splink 5, configured as in its authors' example for that file.

python with_splink.py INPUT.parquet OUTPUT.parquet

The script runs in Splink's own environment, so it imports nothing from this project.
"""

import sys

import duckdb
import splink.comparison_library as library
from splink import DuckDBAPI, Linker, SettingsCreator, block_on

FULL_NAME = "first_name_surname_concat"
POSTCODE_AREA = "substr(postcode_fake, 1, 3)"
BLOCKING_KEYS = [
    ("substr(first_name, 1, 3)", "substr(surname, 1, 4)"),
    ("surname", "dob"),
    ("first_name", "dob"),
    ("postcode_fake", "first_name"),
    ("postcode_fake", "surname"),
    ("dob", "birth_place"),
    (POSTCODE_AREA, "dob"),
    (POSTCODE_AREA, "first_name"),
    (POSTCODE_AREA, "surname"),
    ("substr(first_name, 1, 2)", "substr(surname, 1, 2)", "substr(dob, 1, 4)"),
]
CERTAIN_MATCH_KEYS = [
    ("first_name", "surname", "dob"),
    ("substr(first_name, 1, 2)", "surname", "substr(postcode_fake, 1, 2)"),
    ("dob", "postcode_fake"),
]
TRAINING_KEYS = [("first_name", "surname"), ("dob",)]


def main(input_path: str, output_path: str) -> None:
    rows = duckdb.read_parquet(input_path).select(f"*, first_name || ' ' || surname AS {FULL_NAME}")
    settings = SettingsCreator(
        link_type="dedupe_only",
        blocking_rules_to_generate_predictions=[block_on(*keys) for keys in BLOCKING_KEYS],
        comparisons=[
            library.ForenameSurnameComparison(
                "first_name", "surname", forename_surname_concat_col_name=FULL_NAME
            ),
            library.DateOfBirthComparison("dob", input_is_string=True),
            library.PostcodeComparison("postcode_fake"),
            library.ExactMatch("birth_place").configure(term_frequency_adjustments=True),
            library.ExactMatch("occupation").configure(term_frequency_adjustments=True),
        ],
    )
    linker = Linker(DuckDBAPI().register(rows.to_arrow_table()), settings, log_level="ERROR")
    linker.training.estimate_probability_two_random_records_match(
        [block_on(*keys) for keys in CERTAIN_MATCH_KEYS], recall=0.6
    )
    linker.training.estimate_u_using_random_sampling(max_pairs=5e6)
    for keys in TRAINING_KEYS:
        linker.training.estimate_parameters_using_expectation_maximisation(
            block_on(*keys), estimate_without_term_frequencies=True
        )
    pairs = linker.inference.predict()
    clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(pairs, 0.95)
    clusters.as_duckdbpyrelation().write_parquet(output_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
