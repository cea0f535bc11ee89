"""Kernel code gives the same models at the width of lanes that this processor does not use."""

import json
import os
import subprocess
import sys

import numpy as np
from llvmlite import binding

from marginfold.rows.lanes import WIDTH

# Dense and sparse products, both distances, and SMO through working sets.
FITS = """
import numpy as np
from marginfold import SVMRegressor

rng, predictions = np.random.default_rng(0), []
for kernel, n_features, share_filled in [("rbf", 5, 1.0), ("laplacian", 45, 0.1)]:
    X = rng.normal(size=(451, n_features)) * (rng.random((451, n_features)) < share_filled)
    model = SVMRegressor(kernel=kernel, tol=1e-11).fit(X, np.sin(X.sum(axis=1)))
    predictions += model.predict(X[:37]).tolist()
"""
REPORT = "from marginfold.rows.lanes import WIDTH; print([WIDTH, predictions])"


def test_the_other_width_gives_the_same_predictions():
    # The last mention of a feature wins, so this compiles wide lanes to narrow instructions.
    features = binding.get_host_cpu_features().flatten() + ",+avx512f,-avx512f"
    other = {"NUMBA_CPU_NAME": "generic"} if WIDTH == 32 else {"NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-c", FITS + REPORT]
    done = subprocess.run(command, env=os.environ | other, stdout=subprocess.PIPE, check=True)
    (width, predictions), here = json.loads(done.stdout), {}
    exec(FITS, here)
    assert {width, WIDTH} == {8, 32}
    np.testing.assert_allclose(predictions, here["predictions"], atol=1e-5)
