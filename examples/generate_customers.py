"""Write customers.csv: a seeded table with nulls, duplicates, outliers and stray whitespace."""

from pathlib import Path

import numpy as np
import polars as pl


def generate_customers(row_count: int = 1000, seed: int = 0) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, row_count)
    visits = rng.poisson(9, row_count)
    income = (rng.normal(28_000, 6_000, row_count) + 350 * age).round(2)
    balance = rng.normal(900, 400, row_count).round(2)
    income[rng.choice(row_count, row_count // 100)] *= 10
    balance[rng.choice(row_count, row_count // 200)] = 9999
    table = pl.DataFrame(
        {
            "customer": [f"C{number:05}" for number in range(1, row_count + 1)],
            "joined": pl.Series(rng.integers(18_300, 20_000, row_count), dtype=pl.Int32).cast(
                pl.Date
            ),
            "region": rng.choice(["north", "south", " south ", "east", "west"], row_count),
            "plan": rng.choice(["basic", "plus", "premium"], row_count, p=[0.6, 0.3, 0.1]),
            "age": age,
            "visits": visits,
            "income": income.round(2),
            "score": (rng.normal(520, 50, row_count) + 9 * visits).round(1),
            "balance": balance,
            "churned": rng.random(row_count) < 1 / (1 + np.exp(0.4 * visits - 1.3)),
        }
    )
    null_tokens = {"age": "n/a", "income": None, "score": "?", "region": None, "plan": None}
    table = table.with_columns(
        pl.when(pl.Series(rng.random(row_count) < 0.05))
        .then(pl.lit(null_token, pl.String))
        .otherwise(pl.col(name).cast(pl.String))
        .alias(name)
        for name, null_token in null_tokens.items()
    )
    return table[np.sort(np.append(np.arange(row_count), rng.choice(row_count, row_count // 50)))]


if __name__ == "__main__":
    generate_customers().write_csv(Path(__file__).with_name("customers.csv"))
