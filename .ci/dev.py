"""`python3 .ci/dev.py demo` or `test`: install into `.venv`, and run it."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = Path(os.environ.get("FASTMETRICS_VENV", ROOT / ".venv"))
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")
INSTALL = ["python", "-m", "pip", "install", "--quiet"]
STEPS = {
    "demo": [[*INSTALL, "."], ["fastmetrics", "demo"]],
    "test": [
        [*INSTALL, "torch==2.13.0"],
        [*INSTALL, "-e", ".[test]"],
        ["python", "-m", "pytest", "-n", "2", "--dist", "worksteal"],
    ],
}

if len(sys.argv) < 2 or sys.argv[1] not in STEPS:
    sys.exit(__doc__)
if not PROGRAMS.exists():
    venv.create(HOME, with_pip=True)
*preparing, last = STEPS[sys.argv[1]]
for program, *arguments in [*preparing, [*last, *sys.argv[2:]]]:
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT):
        sys.exit(status)
