"""Run the tests of compiled code with each Numba that `mdpspec.support.native.TESTED` lists.

python .ci/check_numba.py            all of them; it takes minutes, so `.ci/run` does not
python .ci/check_numba.py 0.61 0.68  only these

To admit a new Numba, add it to `TESTED`, and keep it there if this passes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mdpspec.support.native import TESTED

ROOT = Path(__file__).resolve().parent.parent
TESTS = ["native", "machine_code", "kernel_cache", "fallback"]
IS_USED = "from mdpspec.support import native; assert native.is_usable()"


def check(series: str, folder: str) -> None:
    wanted = [f"numba=={series}.*", f"llvmlite=={TESTED[series]}.*"]
    path = os.pathsep.join([folder, str(ROOT)])
    environment = os.environ | {"PYTHONPATH": path, "MDPSPEC_CACHE": f"{folder}/cache"}
    for arguments in (
        ["-m", "pip", "install", "--quiet", "--no-compile", "--target", folder, *wanted],
        ["-c", IS_USED],
        ["-m", "pytest", "-q", *(str(next(ROOT.glob(f"tests/*/test_{t}.py"))) for t in TESTS)],
    ):
        subprocess.run([sys.executable, *arguments], check=True, env=environment, cwd=ROOT)


if __name__ == "__main__":
    for series in sys.argv[1:] or TESTED:
        print(f"Numba {series}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            check(series, folder)
