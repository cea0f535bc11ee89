"""Give a tuned classifier its probabilities, from the values of rows that were held out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfold.models.classifier import ClassifierModel
from marginfold.models.link import Link
from marginfold.models.threshold import Tradeoff
from marginfold.runtime.arrays import Array
from marginfold.tuning.calibration import link_terms
from marginfold.tuning.targets import Targets


class HeldValues(NamedTuple):
    """Held-out `values`, whose rows stand for `factors` times the `rows` of some targets."""

    values: Array
    rows: Array
    factors: Array


def with_link(model: ClassifierModel, held: HeldValues, targets: Targets) -> ClassifierModel:
    """Fit the link, with the weights of the fit itself."""
    codes, weights = targets.codes[held.rows], targets.weights()[held.rows] * held.factors
    values, scale, bias = link_terms(held.values, codes, weights)
    link = Link(scale, bias)
    return replace(
        model, link=link, tradeoff=tradeoff_of(held._replace(values=link(values)), targets)
    )


def tradeoff_of(held: HeldValues, targets: Targets) -> Tradeoff | None:
    """Measure held-out log-odds. Precision and recall know nothing of class weights."""
    weights = targets.sample_weights()
    totals = np.bincount(targets.codes, weights)
    own = weights[held.rows] * held.factors
    return Tradeoff.of(held.values, targets.codes[held.rows], own, totals)
