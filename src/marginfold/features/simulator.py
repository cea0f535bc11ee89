"""Simulated signatures of rail defects under a differential eddy-current sensor.

The form follows Lauer et al. (2004), section 3.1: two differential coil pairs at two frequencies
give four complex channels, sampled every 5 mm over 500 mm. Shapes, phases and class shares are
invented. They resemble no measured data.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.runtime.parameters import check_number

N_TIMES = 100
STEP_MM = 5.0
# Resistance and reactance: the real and the imaginary part of each impedance.
CHANNEL_NAMES = tuple(f"{part}{signal}" for signal in "1234" for part in "RX")
# For each complex channel: the distance between its two coils, and how far each coil sees.
COIL_SPACING_MM = np.array([30.0, 30.0, 70.0, 70.0])
FOOTPRINT_MM = np.array([14.0, 10.0, 24.0, 19.0])
HIGH_FREQUENCY = np.array([0.0, 1.0, 0.0, 1.0])
# Along a track: the least and the greatest distance from one defect to the next, and the distance
# over which the sensor's gain, offset and noise drift.
APART_MM = (2_000, 8_000)
DRIFT_MM = 20_000


class Defect(NamedTuple):
    """A row of flaws along the rail. Depth, from 0 to 1, weakens and delays the response."""

    share: float
    places_mm: tuple[float, ...]
    strengths: tuple[float, ...]
    width_mm: float
    depth: float
    phase: float

    @property
    def reach_mm(self) -> float:
        """How far from its middle a defect of the usual size shows."""
        return float(np.abs(self.places_mm).max() + self.width_mm + COIL_SPACING_MM.max())


DEFECTS = {
    "switch": Defect(0.20, (-70, 0, 60), (0.5, 1.0, 0.6), 26, 0.6, 0.55),
    "fishplated joint": Defect(0.30, (-110, 0, 110), (0.2, 1.0, 0.2), 9, 0.7, 0.35),
    "welded joint": Defect(0.25, (-25, 0, 25), (0.3, 0.6, 0.3), 16, 0.4, 0.75),
    "shelling": Defect(0.25, (-45, 0, 35), (0.4, 0.6, 0.5), 12, 0.2, 0.85),
}


def simulate_rail_defects(n_windows: int = 140, seed: int = 0) -> tuple[Array, Array]:
    """Simulate windows of four kinds of rail defect, in random order.

    Gain, offset, position, direction of travel, the defect's size and the noise vary.

    Parameters
    ----------
    n_windows : int, default=140
        Number of windows.
    seed : int, default=0
        The same seed gives the same windows.

    Returns
    -------
    X : ndarray of shape (n_windows, 8, 100)
        The channels of `CHANNEL_NAMES`: the real, then the imaginary part of each signal.
    y : ndarray of shape (n_windows,)
        The name of each window's defect.
    """
    rng = np.random.default_rng(seed)
    y = _names(n_windows, rng)
    X = np.empty((n_windows, len(CHANNEL_NAMES), N_TIMES))
    for window, name in zip(X, y, strict=True):
        along = (np.arange(N_TIMES) - (N_TIMES - 1) / 2) * STEP_MM + rng.uniform(-50, 50)
        window[:] = _signature(DEFECTS[name], along, rng)
        window += rng.normal(0, rng.uniform(0.01, 0.04), window.shape)
        window += rng.normal(0, 0.1, (len(window), 1))
        window *= rng.lognormal(0, 0.4)
    return X, y


def simulate_rail_track(
    metres: float = 500.0, seed: int = 0, name: str = "track"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate a recording along a whole track, with a defect every 2 to 8 m, and its marks.

    The defects are those of `simulate_rail_defects`. Gain, offset and noise drift along the track.

    Parameters
    ----------
    metres : float, default=500.0
        Length of the track. Each metre has 200 samples.
    seed : int, default=0
        The same seed and length give the same track.
    name : str, default="track"
        What the marks call the recording.

    Returns
    -------
    recording : DataFrame
        A row for each sample: `distance_m`, then the channels of `CHANNEL_NAMES`.
    events : DataFrame
        A row for each defect: `recording`, `start` and `end` in metres, and `label`.
    """
    check_number("metres", metres, 1)
    rng = np.random.default_rng(seed)
    along = np.arange(round(metres * 1000 / STEP_MM)) * STEP_MM
    centres = rng.uniform(*APART_MM, len(along) // round(APART_MM[0] / STEP_MM)).cumsum()
    centres = centres[centres < along[-1] - N_TIMES * STEP_MM]
    labels = _names(len(centres), rng)

    knots = np.arange(0, along[-1] + DRIFT_MM, DRIFT_MM)
    channels = rng.standard_normal((len(CHANNEL_NAMES), len(along)))
    channels *= np.interp(along, knots, rng.uniform(0.01, 0.04, len(knots)))
    for centre, label in zip(centres, labels, strict=True):
        near = slice(int(centre / STEP_MM) - N_TIMES, int(centre / STEP_MM) + N_TIMES)
        channels[:, near] += _signature(DEFECTS[label], along[near] - centre, rng)
    for channel in channels:
        channel += np.interp(along, knots, rng.normal(0, 0.1, len(knots)))
    channels *= np.interp(along, knots, rng.lognormal(0, 0.4, len(knots)))

    recording = pd.DataFrame(channels.T, columns=CHANNEL_NAMES, copy=False)
    recording.insert(0, "distance_m", along / 1000)
    reach = np.array([DEFECTS[label].reach_mm for label in labels])
    start, end = (np.round(centres + side * reach) / 1000 for side in (-1, 1))
    return recording, pd.DataFrame({"recording": name, "start": start, "end": end, "label": labels})


def _names(count: int, rng: np.random.Generator) -> Array:
    """Return the names of defects, each in its share, in random order."""
    ends = np.cumsum([defect.share for defect in DEFECTS.values()])
    return np.array(list(DEFECTS))[np.searchsorted(ends, (rng.permutation(count) + 0.5) / count)]


def _signature(defect: Defect, along: Array, rng: np.random.Generator) -> Array:
    """Return the noiseless channels for one pass over a defect, at millimetres from its middle."""
    track = along * rng.choice([-1, 1])
    size = rng.lognormal(0, 0.2)
    width = np.hypot(size * defect.width_mm, FOOTPRINT_MM)[:, None]
    impedance = np.zeros((len(width), len(track)), complex)
    for place, strength in zip(defect.places_mm, defect.strengths, strict=True):
        distance = track - size * place - rng.normal(0, 6)
        ahead, behind = (
            np.exp(-0.5 * ((distance + side * COIL_SPACING_MM[:, None] / 2) / width) ** 2)
            for side in (1, -1)
        )
        # The skin effect: a deep flaw fades and lags more at the high frequency.
        skin_depths = (defect.depth + rng.normal(0, 0.1)) * (0.5 + HIGH_FREQUENCY)
        phase = defect.phase + rng.normal(0, 0.12) - skin_depths
        response = strength * rng.lognormal(0, 0.3) * np.exp(1j * phase - skin_depths / 2)
        impedance += response[:, None] * (ahead - behind)
    return np.stack([impedance.real, impedance.imag], axis=1).reshape(-1, len(track))
