"""Small simulated recordings with marks."""

import numpy as np
import pandas as pd


def knocks(seed, n=12_000, name="a"):
    """Two channels of noise with an upward or a downward pulse every few hundred samples."""
    rng = np.random.default_rng(seed)
    at = np.cumsum(rng.integers(200, 500, n // 200))
    at = at[at < n - 100]
    signs, values = rng.choice([-1, 1], len(at)), rng.normal(size=(n, 2))
    for place, sign in zip(at, signs, strict=True):
        values[place - 20 : place + 21] += sign * 8 * np.hanning(41)[:, None] * [1, 0.5]
    labels = np.where(signs > 0, "up", "down")
    marks = pd.DataFrame({"recording": name, "start": at, "label": labels})
    return pd.DataFrame(values, columns=["x", "y"]), marks


def tones(seed, n=12_000, name="a", pause=(150, 500)):
    """Noise with stretches of two tones, of very different lengths. The tones take turns."""
    rng = np.random.default_rng(seed)
    values, marks, start = rng.normal(size=n), [], 300
    while (end := start + int(rng.integers(150, 600))) < n - 200:
        label = len(marks) % 2
        values[start:end] += 3 * np.sin(np.arange(end - start) * (0.5, 2.0)[label])
        marks.append((name, start, end - 1, label))
        start = end + int(rng.choice(pause))
    columns = ["recording", "start", "end", "label"]
    return pd.DataFrame({"x": values}), pd.DataFrame(marks, columns=columns)


def several(make, names="ab", **options):
    made = {name: make(seed, name=name, **options) for seed, name in enumerate(names)}
    return {name: own[0] for name, own in made.items()}, pd.concat(m for _, m in made.values())
