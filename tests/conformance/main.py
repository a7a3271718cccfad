"""Runs the outside test suites, and prints the tables of docs/conformance.md."""

import argparse
import os
import signal
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import functions
import mpich
import mpich_fortran
import python_binding
from harness import HERE, Record, Run, Site, interrupt

SUITES = {"functions": functions.runs, "mpich": mpich.runs, "mpi4py": python_binding.runs}
USUAL = list(SUITES)
SUITES["fortran"] = mpich_fortran.runs


def is_under(name: str, path: str) -> bool:
    return f"{name}/".startswith(path.rstrip("/") + "/")


def reason_for(record: Record, name: str) -> str | None:
    """Why a run is known not to pass."""
    is_reported = record.checked and record.results[name].is_reported
    lists = ["left.txt", "mistaken.txt"] if is_reported else ["left.txt"]
    lines = (line for it in lists for line in (HERE / it).read_text().splitlines())
    entries = (line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))
    return next((reason for path, reason in entries if is_under(name, path)), None)


def table(heading: list[str], rows: list[list[object]]) -> None:
    if rows:
        print(f"\n| {' | '.join(heading)} |", "|---" * len(heading) + "|", sep="\n")
        print(*(f"| {' | '.join(map(str, row))} |" for row in rows), sep="\n")


def report_functions(site: Site, record: Record, names: list[str]) -> list[str]:
    """Returns what is wrong."""
    standard = functions.of_the_standard(site)
    exported = standard & functions.exported(site)
    passed = [record.results[name] for name in names if not record.results[name].problem]
    called = standard & {call for result in passed for call in result.calls}
    heading = ["C functions of MPI-5.0", "exported", "called by our passing tests"]
    table(heading, [[len(standard), len(exported), len(called)]])
    gaps = {"not exported": standard - exported, "not called": standard - called}
    return [f"{what}: {' '.join(sorted(gap))}" for what, gap in gaps.items() if gap]


def report_mpi4py(record: Record, names: list[str]) -> None:
    rows: list[list[object]] = []
    for name in names:
        (_, fabric, ranks), figures = name.split("/"), record.results[name].figures
        counts = [figures[key] for key in ["tests", "failed", "skipped"]]
        rows.append([fabric, ranks, *counts, record.results[name].problem or "passed"])
    table(["mpi4py over", "ranks", "tests", "failed", "skipped", "result"], rows)


def report_mpich(record: Record, suite: str, names: list[str]) -> None:
    left = [name for name in names if record.results[name].problem]
    rows: list[list[object]] = []
    for folder in sorted({name.split("/")[1] for name in names}):
        runs, failed = (sum(is_under(it, f"{suite}/{folder}") for it in of) for of in [names, left])
        rows.append([folder, runs, runs - failed])
    rows += [["**all**", len(names), len(names) - len(left)]] if names else []
    table(["MPICH's folder", "runs", "passed"], rows)
    by_reason: dict[str, Counter[str]] = {}
    for name in left:
        program = name.removeprefix(f"{suite}/").rpartition("/")[0]
        by_reason.setdefault(reason_for(record, name) or "**Unexplained**", Counter())[program] += 1
    rows = [
        [", ".join(f"`{program}`" for program in programs), programs.total(), reason]
        for reason, programs in by_reason.items()
    ]
    table(["left", "runs", "why"], rows)


def perform(record: Record, runs: list[Run], jobs: int) -> None:
    def one(run: Run) -> None:
        result = record.perform(run)
        if result.problem and not reason_for(record, run.name):
            print(f"FAILED {run.name}: {result.problem}\n{result.output[-1500:]}", file=sys.stderr)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(one, [run for run in runs if not run.alone]))
    for run in runs:
        if run.alone:
            one(run)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the installed tree to test")
    parser.add_argument("work", type=Path, help="where the suites and the results are kept")
    parser.add_argument("only", nargs="*", help="such as mpi4py/tcp, mpich/io or mpich/io/async")
    parser.add_argument(
        "--again",
        choices=["stale", "failed", "all"],
        default="stale",
        help="which runs that have a result are repeated (default: those of another build)",
    )
    parser.add_argument("--check", action="store_true", help="run jobs under mpiexec --check")
    at_once = max(1, len(os.sched_getaffinity(0)) // 4)
    parser.add_argument("--jobs", type=int, default=at_once, help="how many run at once")
    arguments = parser.parse_intermixed_args()
    site, only = (
        Site(arguments.prefix.resolve(), arguments.work.resolve(), arguments.check),
        arguments.only or USUAL,
    )
    site.work.mkdir(parents=True, exist_ok=True)
    suites = [runs for suite, runs in SUITES.items() if any(is_under(it, suite) for it in only)]
    runs = [run for of in suites for run in of(site) if any(is_under(run.name, it) for it in only)]
    for path in only:
        if not any(is_under(run.name, path) for run in runs):
            parser.error(f"no run is named {path}; the suites are {', '.join(SUITES)}")
    record = Record(site)

    def is_due(run: Run) -> bool:
        known = record.results.get(run.name)
        if known is None or arguments.again == "all":
            return True
        return bool(known.problem) if arguments.again == "failed" else known.build != record.build

    perform(record, [run for run in runs if is_due(run)], arguments.jobs)
    names = {suite: [run.name for run in runs if is_under(run.name, suite)] for suite in SUITES}
    wrong = report_functions(site, record, names["functions"]) if "functions" in only else []
    report_mpi4py(record, names["mpi4py"])
    for suite in ["mpich", "fortran"]:
        report_mpich(record, suite, names[suite])
    if stale := sum(record.results[run.name].build != record.build for run in runs):
        print(f"\n{stale} of these results are from another build.")
    for run in runs:
        if (problem := record.results[run.name].problem) and not reason_for(record, run.name):
            wrong.append(f"{run.name}: {problem}")
    print("", *wrong, sep="\n", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
