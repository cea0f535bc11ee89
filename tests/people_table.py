"""A small simulated table with every kind of column, and ways to save it."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import pandas as pd

HEADER = ["id", "Größe", "amount", "city", "visit", "member", "label"]


def people(n=60, seed=0):
    """Return rows of text cells, sorted by class, as a clean file holds them."""
    rng = np.random.default_rng(seed)
    return [
        [
            str(i + 1),
            "" if i % 11 == 3 else f"{rng.normal(4 * (i >= n / 2) - 2):.2f}",
            f"{rng.uniform(500, 9000):.2f}",
            str(rng.choice(["Zürich", "São Paulo", "New York"])),
            str(date(2024, 1, 1) + timedelta(int(rng.integers(365)))),
            str(rng.choice(["true", "false"])),
            "malade" if i >= n / 2 else "bénin",
        ]
        for i in range(n)
    ]


def as_text(rows, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(
        [header, *rows] if header else rows
    )
    return text.getvalue()


def changed(rows, **changes):
    """Apply a function to the filled cells of each named column."""
    by_position = {HEADER.index(name): change for name, change in changes.items()}
    return [[by_position.get(j, str)(c) if c else c for j, c in enumerate(row)] for row in rows]


def as_frame(rows):
    return pd.read_csv(io.StringIO(as_text(rows)), parse_dates=["visit"])


def save(folder, content, name="data.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
