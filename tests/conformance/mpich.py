"""The C runs of MPICH's test suite, judged as its own `runtests` judges them."""

import os
import re
import subprocess
import threading
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import TIMED_OUT, Result, Run, Site, ending

LIMIT_SECONDS = int(os.environ.get("MPITEST_TIMEOUT", "180"))
# Runs of more GB than this do not share the machine.
LARGE = 1
# The programs in these folders use the same names for their files or services.
SHARE_NAMES = {"io", "spawn"}
# They test MPICH itself, or another language.
NOT_C = {"impls", "f77", "f90", "f08", "cxx"}
BUILDING = threading.Lock()


def lines_of(top: Path, folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """A line of a list names a folder, or a program with its ranks and options."""
    for name in ["testlist", "testlist.dtp"]:
        listings = [top / tree / folder / name for tree in ["build", "source"]]
        text = next((listing.read_text() for listing in listings if listing.exists()), "")
        for words in (line.split("#")[0].split() for line in text.splitlines()):
            if not words or words[0] in NOT_C:
                continue
            if (top / "source" / folder / words[0]).is_dir():
                yield from lines_of(top, folder / words[0])
            else:
                yield folder, words


def runs(site: Site, suite: str = "mpich", start: Path = Path()) -> Iterator[Run]:
    top = site.prepare(suite)
    seen: Counter[str] = Counter()
    for folder, (program, *rest) in lines_of(top, start):
        ranks = rest[0] if rest else "2"
        options: dict[str, list[str]] = {}
        for key, value in (word.split("=", 1) for word in rest[1:] if "=" in word):
            options.setdefault(key, []).append(value)
        name = f"{suite}/{folder}/{program}"
        seen[name] += 1
        perform = partial(judge, site, top / "build" / folder, program, ranks, options)
        yield Run(
            f"{name}/{seen[name]}",
            perform,
            gigabytes(options) > LARGE or folder.name in SHARE_NAMES,
        )


def gigabytes(options: dict[str, list[str]]) -> float:
    return float(options.get("mem", ["0"])[0])


def build(folder: Path, program: str) -> str:
    """Returns make's complaints. It builds the whole folder, since programs start one another."""

    def make(*words: str) -> str:
        settings = os.environ | {"MAKEFLAGS": ""}
        command = ["make", "-C", str(folder), *words]
        return subprocess.run(
            command, env=settings, capture_output=True, check=False, text=True
        ).stderr

    with BUILDING:
        if not (folder / "built").exists():
            make("-k", f"-j{os.cpu_count()}", "all-am")
            (folder / "built").touch()
        if (folder / program).exists():
            return ""
        # Strict mode leaves out programs that were extensions once, and are standard now.
        return make(program)


def judge(
    site: Site, folder: Path, program: str, ranks: str, options: dict[str, list[str]]
) -> Result:
    complaints = build(folder, program)
    if not (folder / program).exists():
        return Result("does not build", complaints)
    memory = re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    if memory and gigabytes(options) * 1e6 > int(memory[1]):
        return Result(f"needs {gigabytes(options)} GB")
    limit = options.get("timeLimit", [str(LIMIT_SECONDS)])[0]
    words = ["--timeout", f"{limit}s", "-n", ranks]
    settings = dict(setting.split("=", 1) for setting in options.get("env", []))
    # The spawn tests do nothing, and pass, unless the universe has room for their children.
    settings["MPIEXEC_UNIVERSE_SIZE"] = "128"
    if seconds := settings.get("MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT"):
        settings["TUTTI_MCA_mpi_connect_timeout"] = f"{seconds}s"
    status, output = site.mpiexec(
        [*words, f"./{program}", *options.get("arg", [])], folder, int(limit) + 30, settings
    )
    if "resultTest" in options:
        # The job must fail, and in time, unless running out of time is the test.
        is_late = status is None or status == TIMED_OUT and "timeLimit" not in options
        return Result(ending(None) if is_late else "" if status else "succeeded", output)
    said = [line.strip() for line in output.splitlines() if line.strip() != "Test Passed"]
    is_clean = said in (["No Errors"], ["No errors"])
    return Result(ending(status) or ("" if is_clean else "unexpected output"), output)
