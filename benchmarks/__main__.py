import os
import sys
import tempfile

from benchmarks import descriptors, diffusion, naming, search, sweep
from benchmarks.harness import run_benchmark

ROWS = descriptors.ROWS | search.ROWS | sweep.ROWS | diffusion.ROWS | naming.ROWS

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(ROWS):
        sys.exit(f"no row {', '.join(unknown)}: choose from {', '.join(ROWS)}")
    with tempfile.TemporaryDirectory() as cache:  # so that no time is an earlier run's
        os.environ["FACELAB_CACHE"] = cache
        agreed = [run_benchmark(name, ROWS[name]) for name in sys.argv[1:] or ROWS]
    sys.exit(0 if all(agreed) else "results disagree")
