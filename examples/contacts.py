"""A seeded, synthetic contact list with typos, mixed formats and people entered twice."""

import random

import polars as pl

FIRST_NAMES = """Ada Amir Bianca Carlos Chen Dara Elena Farid Grace Hiro Imani Jonas Kavya Leila
    Marco Nadia Omar Priya Quinn Rosa Samuel Tariq Uma Viktor Wendy Yusuf Zoe"""
LAST_NAMES = """Abbott Alvarez Baptiste Castillo Dubois Eriksen Fischer Gallagher Haddad Ivanov
    Jensen Kowalski Lindqvist Moreau Nakamura Okafor Petrov Rahman Schneider Tanaka Underwood
    Vasquez Whitaker Yamamoto Zielinski"""
STREETS = "Acacia Bridge Chestnut Dover Elmwood Foundry Garden Harbor Juniper Kingsley Laurel Mill"
CITIES = {"Chicago": 312, "Denver": 303, "Houston": 713, "Portland": 503, "Seattle": 206}
PHONE_FORMATS = ["({}) {}-{}", "{}.{}.{}", "+1 {} {} {}", "1-{}-{}-{}"]


def generate_contacts(person_count: int = 1000, seed: int = 0) -> pl.DataFrame:
    """Return the rows, with the columns `person` and `true_city` as the correct answers."""
    rng, rows = random.Random(seed), []

    def add_typo(text: str, probability: float) -> str:
        index = rng.randrange(1, len(text) - 1)
        return text[:index] + text[index + 1 :] if rng.random() < probability else text

    for person in range(person_count):
        name = f"{rng.choice(FIRST_NAMES.split())} {rng.choice(LAST_NAMES.split())}"
        email = f"{name.lower().replace(' ', '.')}{person}@example.com"
        street = f"{rng.randrange(1, 900)} {rng.choice(STREETS.split())} Street"
        city = rng.choice(list(CITIES))
        phone_parts = CITIES[city], 555, f"{rng.randrange(10_000):04}"
        for entry_index in range(2 if rng.random() < 0.2 else 1):
            phone = rng.choice(PHONE_FORMATS).format(*phone_parts)
            rows.append(
                {
                    "name": add_typo(name, 0.5 * entry_index),
                    "email": rng.choices([email, email.upper(), "n/a"], [80, 12, 8])[0],
                    "phone": rng.choices([phone, phone[:-2], None], [90, 2, 8])[0],
                    "street": rng.choices([street, street.upper()], [85, 15])[0],
                    "city": add_typo(city, 0.02),
                    "person": person,
                    "true_city": city,
                }
            )
    rng.shuffle(rows)
    return pl.DataFrame(rows)
