"""Print the benchmark as Markdown tables."""

import argparse
import importlib
import platform
import re

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from bench.case import OURS, READ, Case, best_seconds
from bench.suites import SUITES, TABLES


def _line(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def _header(*cells: str) -> None:
    print()
    _line(*cells)
    _line(*["---"] * len(cells))


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×"


def _row(case: Case) -> tuple[str, ...]:
    try:
        calls = case.contenders()
    except ModuleNotFoundError as error:
        return case.name, f"skipped: needs {error.name}", "", case.target, ""
    except FileNotFoundError:
        return case.name, "skipped: needs FASTMETRICS_TEST_DATA", "", case.target, ""
    seconds = best_seconds(calls)
    ours = seconds[OURS]
    peers = [
        f"{peer} {_times(case.peer_slice * seconds[peer] / ours) if peer in seconds else 'skipped'}"
        for peer in case.peers
    ]
    peers += [f"takes {ours / seconds[name]:.2f} of the time of {name}" for name in case.references]
    in_r = f"{ours / seconds[READ]:.2f} R" if READ in seconds else ""
    return case.name, f"{ours * 1e3:,.1f} ms", in_r, case.target, ", ".join(peers)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join([*SUITES, *TABLES])}")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases that match")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, *TABLES}:
        parser.error(f"no suite is called {unknown.pop()}")
    print(
        f"{get_host_cpu_name()}, {numba.get_num_threads()} threads, Python "
        f"{platform.python_version()}, Numba {numba.__version__}, NumPy {np.__version__}"
    )
    for suite in arguments.suites or [*SUITES, *TABLES]:
        if suite in SUITES:
            _header(suite, "time", "in R", "target", "times as fast as")
            for case in SUITES[suite]:
                if re.search(arguments.k, case.name):
                    _line(*_row(case))
        else:
            _header(suite, "measured", "target")
            for row in importlib.import_module(f"bench.{suite}").rows():
                _line(*row)


if __name__ == "__main__":
    main()
