"""Choose the window and what counts as normal on held-out recordings, then fit the finder."""

from typing import NamedTuple

import numpy as np

from marginfold.estimators.events.designs import (
    Design,
    Overrules,
    designs_for,
    loosest_tolerance,
    with_neighbours,
)
from marginfold.estimators.events.reel import Reel, wind
from marginfold.estimators.events.rules import (
    ADJOINING,
    Truth,
    best_of,
    odds_of,
    path_rules,
    peak_rules,
    tolerance_of,
)
from marginfold.estimators.events.scoring import Linear, Scoring, Verified, fit_plane, fit_verifier
from marginfold.events.decoding import Candidates, Path, Peaks, Scores
from marginfold.events.marks import Events
from marginfold.events.model import Finder, mixed
from marginfold.events.parts import Part, n_marks_in, sample_of
from marginfold.events.tape import Framing
from marginfold.features.traces import FRAMES_IN_WINDOW
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.progress import portion
from marginfold.runtime.tasks import map_tasks

# Frames times channels, for trying a design and for fitting it.
_TRIAL_SERIES, _FINAL_SERIES = 1 << 17, 1 << 22
# Designs are tried with the first, which also wins ties.
_STRENGTHS = (150.0, 40.0, 600.0, 2400.0)
# Designs this near the best are tried with a verifier too, unless the plane alone is flawless.
_IN_REACH, _FLAWLESS = 0.2, 0.975
# While designs are tried, so are only the first few rules.
_QUICK_RULES = 3
# The verifier's shares of the score, the likeliest first.
_SHARES = (0.6, 0.9, 0.3, 0.0)


class Problem(NamedTuple):
    """Folds of sound samples, and what all designs share. `tolerance` is the loosest."""

    folds: list[list[Part]]
    centre: Array
    spread: Array
    tolerance: float
    given: Overrules

    def reel(self, design: Design, n_series: int) -> Reel | None:
        """Return the frames that a design reads."""
        return wind(self.folds, Framing(design.hop, self.centre, self.spread), n_series)


class Found(NamedTuple):
    """The finder, and for each mark of the `reel` the place where it was found when held out."""

    finder: Finder
    tolerance: float
    reel: Reel
    places: Array


class _Decoded(NamedTuple):
    merit: float
    row: int
    rule: Peaks | Path
    candidates: Candidates


def fit_finder(folds: list[list[Part]], given: Overrules) -> Found:
    """Try designs on excerpts, then fit the best."""
    parts = [part for fold in folds for part in fold]
    sample = sample_of(parts)
    spread = np.where(sample.std(axis=1) > 0.0, sample.std(axis=1), 1.0)
    tolerance = loosest_tolerance(parts, given)
    problem = Problem(folds, np.median(sample, axis=1), spread, tolerance, given)
    with portion(0.5):
        design = _choose(problem, designs_for(parts, given), n_marks_in(parts))
    if (reel := problem.reel(design, _FINAL_SERIES)) is None:
        raise InputError(
            f"A window has {design.hop * FRAMES_IN_WINDOW:,} samples, and too few marks lie in "
            "stretches without gaps that are at least a quarter as long."
        )
    with portion(0.5):
        return _fit(problem, design, reel)


def _choose(problem: Problem, designs: list[Design], n_marks: int) -> Design:
    """Choose the window, and then what counts as normal."""
    merits = np.array(map_tasks(_merit, (problem, False), designs, share=0.5))
    if verify := bool(merits.max() < _FLAWLESS):
        near = np.flatnonzero(merits >= merits.max() - _IN_REACH)
        merits[near] = map_tasks(_merit, (problem, True), [designs[k] for k in near], share=0.3)
    best = with_neighbours(designs, merits).argmax()
    others = [designs[best]._replace(own_power=False), designs[best]._replace(own_level=False)]
    theirs = map_tasks(_merit, (problem, verify), others, share=0.2)
    return [designs[best], *others][best_of([merits[best], *theirs], n_marks)]


def _merit(shared: tuple[Problem, bool], design: Design) -> float:
    problem, verify = shared
    if (reel := problem.reel(design, _TRIAL_SERIES)) is None:
        return 0.0
    scoring = Scoring(reel, reel.reference(design.own_level, design.own_power), design.as_peaks)
    [linear] = scoring.linear(_STRENGTHS[:1])
    verified = scoring.verified(linear) if verify else None
    return _decoded(problem, design, reel, _mixes(linear, verified)[:1], thorough=False).merit


def _mixes(linear: Linear, verified: Verified | None) -> list[Array]:
    """Return the held-out scores at each of `_SHARES`, or those of the plane alone."""
    if verified is None:
        return [mixed(linear.values, linear.values, 0.0)]
    return [mixed(linear.values, verified.values, share) for share in _SHARES]


def _truth(problem: Problem, design: Design, reel: Reel) -> Truth:
    """A path cannot see where one mark ends and the next begins, so such marks count as one."""
    marks = reel.marks if design.as_peaks else _unions(reel.marks, design.hop)
    return Truth(marks, problem.tolerance, reel.weight)


def _unions(marks: Events, hop: int) -> Events:
    marks = marks.take(marks.start.argsort())
    ends = np.maximum.accumulate(marks.end)
    firsts = np.flatnonzero(np.append(True, marks.start[1:] - ends[:-1] > ADJOINING * hop))
    return marks.take(firsts)._replace(end=ends[np.append(firsts[1:], len(ends)) - 1])


def _decoded(
    problem: Problem, design: Design, reel: Reel, scores: list[Array], thorough: bool
) -> _Decoded:
    """Choose a row of the scores by the likeliest rule, and then the rule."""
    truth, hop = _truth(problem, design, reel), design.hop
    if design.as_peaks:
        rules = peak_rules(reel.marks, hop, problem.given.gap)
    else:
        rules = path_rules(reel.marks, hop)

    def tried(row: int, rule: Peaks | Path) -> _Decoded:
        candidates = rule.decode(Scores(reel.places, scores[row]), hop)
        return _Decoded(truth.merit(candidates), row, rule, candidates)

    def best(trials: list[_Decoded]) -> _Decoded:
        return trials[best_of([trial.merit for trial in trials], len(truth.marks.start))]

    first = best([tried(row, rules[0]) for row in range(len(scores))])
    return best(
        [first, *(tried(first.row, rule) for rule in rules[1 : None if thorough else _QUICK_RULES])]
    )


def _fit(problem: Problem, design: Design, reel: Reel) -> Found:
    reference = reel.reference(design.own_level, design.own_power)
    scoring = Scoring(reel, reference, design.as_peaks)
    with portion(0.5):
        planes = scoring.linear(_STRENGTHS)
    alone = _decoded(problem, design, reel, [_mixes(one, None)[0] for one in planes], False)
    linear = planes[alone.row]
    with portion(0.3):
        verified = scoring.verified(linear) if alone.merit < 1.0 else None
    _, row, rule, candidates = _decoded(problem, design, reel, _mixes(linear, verified), True)
    plane, verifier, share = fit_plane(scoring.rows, linear.strength), None, 0.0
    if verified is not None and (share := _SHARES[row]):
        verifier = fit_verifier(verified.rows, plane, scoring.every)

    truth, given = _truth(problem, design, reel), problem.given
    tolerance = given.tolerance or tolerance_of(truth, candidates, reel.framing.window)
    factors, bias, threshold = odds_of(truth, candidates, rule.failures, tolerance)
    threshold = threshold if given.threshold is None else given.threshold
    finder = Finder(reel.framing, reference, plane, verifier, share, rule, factors, bias, threshold)
    places = reel.marks.centre
    if design.as_peaks:
        owners = truth.hits(candidates, candidates.evidence[0], tolerance)
        places[owners[owners >= 0]] = candidates.start[owners >= 0]
    return Found(finder, tolerance, reel, places)
