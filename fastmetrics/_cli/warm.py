"""`fastmetrics warm`, which compiles the usual kernels into the cache on disk."""

import argparse
import sys
import time
from collections.abc import Iterable

from fastmetrics._api.warming import Call, make_calls, usual_calls
from fastmetrics._cli.remarks import Remarks
from fastmetrics._support.output import with_bar


def run(arguments: argparse.Namespace, _remarks: Remarks) -> None:
    """Make the usual calls, and say how long that took."""
    start = time.monotonic()
    calls = usual_calls()
    done: Iterable[list[Call]] = ([call] for call in make_calls(calls, arguments.processes))
    if sys.stderr.isatty():
        done = with_bar(done, len(calls), unit="jobs")
    jobs = sum(map(len, done))
    print(f"The kernels of {jobs} usual jobs are ready, after {time.monotonic() - start:.0f} s.")
