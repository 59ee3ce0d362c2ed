"""Print the benchmark as a Markdown table."""

import argparse
import importlib
import platform
import re
import warnings
from dataclasses import replace

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from bench.case import OURS, READ, Case, best_seconds
from bench.suites import SUITES, TABLES
from fastmetrics import ReadingWarning


def _line(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×"


def _measure(case: Case) -> str:
    try:
        calls = case.contenders()
    except ModuleNotFoundError as error:
        return f"skipped: needs {error.name}"
    except FileNotFoundError:
        return "skipped: needs FASTMETRICS_TEST_DATA"
    seconds = best_seconds(calls)
    ours = seconds[OURS]
    figures = [f"{ours * 1e3:,.{1 if ours > 1e-3 else 3}f} ms"]
    figures += [f"{ours / seconds[READ]:.2f} R"] if READ in seconds else []
    ratios = {
        peer: case.peer_slice * seconds[peer] / ours for peer in case.peers if peer in seconds
    }
    for place, peer in enumerate(sorted(ratios, key=ratios.get)):  # the best peer first, in bold
        figures.append(("{} {}" if place else "**{} {}**").format(peer, _times(ratios[peer])))
    figures += [f"{peer} skipped" for peer in case.peers if peer not in seconds]
    figures += [f"{ours / seconds[name]:.2f} of the time of {name}" for name in case.references]
    return ", ".join(figures)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join([*SUITES, *TABLES])}")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the cases that match")
    parser.add_argument("--no-peers", action="store_true", help="time only fastmetrics and R")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ReadingWarning)  # Some cases have constant scores on purpose.
    if unknown := set(arguments.suites) - {*SUITES, *TABLES}:
        parser.error(f"no suite is called {unknown.pop()}")
    print(
        f"{get_host_cpu_name()}, {numba.get_num_threads()} threads, Python "
        f"{platform.python_version()}, Numba {numba.__version__}, NumPy {np.__version__}"
    )
    print()
    _line("case", "measured", "target")
    _line("---", "---", "---")
    for suite in arguments.suites or [*SUITES, *TABLES]:
        _line(f"**{suite}**", "", "")
        for case in SUITES.get(suite, ()):
            if re.search(arguments.k, case.name):
                timed = replace(case, peers={}) if arguments.no_peers else case
                _line(case.name, _measure(timed), case.target)
        if suite in TABLES:
            for row in importlib.import_module(f"bench.{suite}").rows():
                _line(*row)


if __name__ == "__main__":
    main()
