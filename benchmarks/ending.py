"""The preparation of `AutoClassifier`, before any classifier, for benchmarks and tests."""

from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from marginfold import AutoClassifier


class EndingIn(AutoClassifier):
    columns = drop = text = layout = precision = recall = rate = n_jobs = None
    _tidies_rows = False

    def __init__(self, classifier, features=None):
        self.classifier = classifier
        self.features = features

    def _final_step(self):
        return clone(self.classifier)

    def _fit_final(self, final, data):
        groups = {"groups": data.structure} if has_fit_parameter(final, "groups") else {}
        return final.fit(data.X, data.y, **groups)
