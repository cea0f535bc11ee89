"""Key Numba's cache on the compiled sources, and make the property tests repeatable."""

import hashlib
import os
from pathlib import Path

from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent

# Numba checks only the file that defines a function, not the files of the functions it calls.
sources = (path.read_bytes() for path in sorted((ROOT / "src").rglob("*.py")))
digest = hashlib.sha256(b"".join(text for text in sources if b"jit" in text)).hexdigest()
os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / ".numba_cache" / digest[:16]))

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
