"""Simulated signatures of rail defects under a differential eddy-current sensor.

The form follows Lauer et al. (2004), section 3.1: two differential coil pairs at two frequencies
give four complex channels, sampled every 5 mm over 500 mm. Shapes, phases and class shares are
invented. They resemble no measured data.
"""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array

N_TIMES = 100
STEP_MM = 5.0
# Resistance and reactance: the real and the imaginary part of each impedance.
CHANNEL_NAMES = tuple(f"{part}{signal}" for signal in "1234" for part in "RX")
# For each complex channel: the distance between its two coils, and how far each coil sees.
COIL_SPACING_MM = np.array([30.0, 30.0, 70.0, 70.0])
FOOTPRINT_MM = np.array([14.0, 10.0, 24.0, 19.0])
HIGH_FREQUENCY = np.array([0.0, 1.0, 0.0, 1.0])


class Defect(NamedTuple):
    """A row of flaws along the rail. Depth, from 0 to 1, weakens and delays the response."""

    share: float
    places_mm: tuple[float, ...]
    strengths: tuple[float, ...]
    width_mm: float
    depth: float
    phase: float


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
    ends = np.cumsum([defect.share for defect in DEFECTS.values()])
    kinds = np.searchsorted(ends, (rng.permutation(n_windows) + 0.5) / n_windows)
    y = np.array(list(DEFECTS))[kinds]
    X = np.empty((n_windows, len(CHANNEL_NAMES), N_TIMES))
    for window, name in zip(X, y, strict=True):
        signals = _signature(DEFECTS[name], rng)
        window[::2], window[1::2] = signals.real, signals.imag
        window += rng.normal(0, rng.uniform(0.01, 0.04), window.shape)
        window += rng.normal(0, 0.1, (len(window), 1))
        window *= rng.lognormal(0, 0.4)
    return X, y


def _signature(defect: Defect, rng: np.random.Generator) -> Array:
    """Return the four noiseless complex channels for one pass over one defect."""
    track = (np.arange(N_TIMES) - (N_TIMES - 1) / 2) * STEP_MM + rng.uniform(-50, 50)
    track *= rng.choice([-1, 1])
    size = rng.lognormal(0, 0.2)
    width = np.hypot(size * defect.width_mm, FOOTPRINT_MM)[:, None]
    impedance = np.zeros((len(width), N_TIMES), complex)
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
    return impedance
