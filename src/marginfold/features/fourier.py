"""Modified Fourier descriptors (Lauer et al. 2004, section 3.1): d_j = C_j C_-j / |C_1 C_-1|.

For a complex signal a + ib whose parts have the coefficients A and B,
C_j C_-j = |A_j|² − |B_j|² + 2i Re(A_j conj B_j). So real transforms serve both kinds of channel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marginfold.features.batch import Batch, map_blocks
from marginfold.runtime.arrays import Array

# Below this share of the signal's power, C_1 C_-1 is rounding noise and the share stands in.
POWER_FLOOR = 1e-12
TINY = np.finfo(float).tiny


class DescriptorPlan(NamedTuple):
    n_descriptors: int
    paired: bool
    taper: float


def fourier_descriptors(
    windows: Array, plan: DescriptorPlan, n_times: int, n_jobs: int | None
) -> Array:
    """Return one row of descriptors for each window, in the order of `descriptor_names`."""
    return map_blocks(_describe_block, (plan, n_times), windows, 2 * windows[0].size, n_jobs)


def _describe_block(job: tuple[DescriptorPlan, int], windows: Array) -> Array:
    plan, block = job[0], Batch(windows, job[1])
    coefficients = block.harmonics(plan.taper)[:, :, : plan.n_descriptors]
    return real_columns(descriptors(coefficients, block.deviation, plan.paired))


def descriptors(coefficients: Array, deviation: Array, paired: bool) -> Array:
    """Return d_1, d_2, ... of each signal, from the coefficients of its standardised channels."""
    if paired:
        size = np.hypot(deviation[:, ::2], deviation[:, 1::2]) + TINY
        a = coefficients[:, ::2] * (deviation[:, ::2] / size)[:, :, None]
        b = coefficients[:, 1::2] * (deviation[:, 1::2] / size)[:, :, None]
        products = (a + 1j * b) * (a.conj() + 1j * b.conj())
    else:
        products = power(coefficients)
    return products / np.maximum(np.abs(products[:, :, :1]), POWER_FLOOR)


def descriptor_names(channels: Sequence[str], orders: range, paired: bool) -> list[str]:
    if not paired:
        return [f"{channel}: descriptor {j}" for channel in channels for j in orders]
    signals = [f"{a} + i {b}" for a, b in zip(channels[::2], channels[1::2], strict=True)]
    return [
        f"{signal}: descriptor {j}, {part} part"
        for signal in signals
        for j in orders
        for part in ("real", "imaginary")
    ]


def power(coefficients: Array) -> Array:
    return coefficients.real**2 + coefficients.imag**2


def real_columns(values: Array) -> Array:
    """Flatten to one row for each window; a complex value gives its real and imaginary parts."""
    return np.ascontiguousarray(values).reshape(len(values), -1).view(np.float64)
