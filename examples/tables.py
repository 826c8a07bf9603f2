"""Seeded synthetic tables with typical data quality problems, for the examples."""

from datetime import date, timedelta

import numpy as np
import polars as pl


def generate_survey(month_count: int = 48, seed: int = 0) -> pl.DataFrame:
    """Return monthly answers from ten households, with inconsistent spelling."""
    rng = np.random.default_rng(seed)
    household = np.tile(np.arange(10), month_count)
    month = np.repeat(np.arange(month_count), 10)
    row_count = len(month)
    spellings = [["UK", "uk", "Great Britain", "U.K."], ["USA", "usa", "United States", "U.S."]]
    area = rng.integers(40, 160, 10)[household]
    seasonality = 120 * np.cos(2 * np.pi * month / 12)
    return pl.DataFrame(
        {
            "household": [f"H{number}" for number in household],
            "asked": [f"15/{m % 12 + 1:02}/{2020 + m // 12}" for m in month],
            "country": [rng.choice(spellings[number % 2]) for number in household],
            "heating": rng.choice(["gas", "gas; wood", "solar;gas", "solar", "wood"], row_count),
            "comfort": rng.choice(["low", "fair", "high", "?", "no answer"], row_count),
            "people": np.where(rng.random(row_count) < 0.1, -99, rng.integers(1, 6, row_count)),
            "area_m2": area,
            "area_ft2": (area * 10.764).round(),
            "kwh": (250 + area + seasonality + rng.normal(0, 10, row_count)).round(1),
        }
    )


def generate_products(row_count: int = 600, seed: int = 0) -> pl.DataFrame:
    """Return products whose sales depend on price and rating. About 3% of prices are negated."""
    rng = np.random.default_rng(seed)
    price = rng.uniform(2, 120, row_count).round(2)
    rating = rng.uniform(1, 5, row_count).round(1)
    kg = rng.choice([0.3, 6.0, 25.0], row_count) * rng.uniform(0.9, 1.1, row_count)
    return pl.DataFrame(
        {
            "sku": [f"P{number:04}" for number in range(row_count)],
            "category": rng.choice(["toys", "Toys", "garden", "GARDEN", "kitchen"], row_count),
            "launched": [
                date(2024, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 366, row_count)
            ],
            "price": np.where(rng.random(row_count) < 0.03, -price, price),
            "rating": rating,
            "kg": kg.round(2),
            "litres": (2 * kg * rng.uniform(0.9, 1.1, row_count)).round(2),
            "sold": (300 + 60 * rating - 2 * price + rng.normal(0, 20, row_count)).round(),
        }
    )


def generate_appointments(row_count: int = 5000, seed: int = 0) -> pl.DataFrame:
    """Return clinic appointments, of which about 10% are missed."""
    rng = np.random.default_rng(seed)
    age = rng.integers(1, 95, row_count)
    days_ahead = rng.poisson(rng.gamma(2, 7, row_count))
    missed_before = rng.poisson(0.4, row_count)
    reminded = rng.random(row_count) < 0.5
    log_odds = -2.7 - 0.015 * age + 0.06 * days_ahead + 0.7 * missed_before - 0.6 * reminded
    return pl.DataFrame(
        {
            "booking": range(1, row_count + 1),
            "clinic": rng.choice(["dental", "eye", "general"], row_count),
            "age": age,
            "days_ahead": days_ahead,
            "missed_before": missed_before,
            "reminded": reminded,
            "missed": rng.random(row_count) < 1 / (1 + np.exp(-log_odds)),
        }
    )
