"""mpi4py's test suite, run whole."""

import re
from collections.abc import Iterator
from functools import partial

from harness import Result, Run, Site, ending

LIMIT_SECONDS = 3600
FABRICS = {"sm": [], "tcp": ["--mca", "btl", "self,tcp"], "ucx": ["--mca", "pml", "ucx"]}
# Each job, with how many tests it skips under MPICH 5, where that was measured.
JOBS = {
    ("sm", 1): 158,
    ("sm", 2): 73,
    ("sm", 3): 73,
    ("sm", 5): None,
    ("tcp", 3): 73,
    ("ucx", 3): 73,
}


def runs(site: Site) -> Iterator[Run]:
    for fabric, ranks in JOBS:
        yield Run(f"mpi4py/{fabric}/{ranks}", partial(judge, site, fabric, ranks), alone=True)


def judge(site: Site, fabric: str, ranks: int) -> Result:
    folder = site.prepare("mpi4py")
    words = ["-n", str(ranks), *FABRICS[fabric], f"{folder}/venv/bin/python", "test/main.py"]
    status, output = site.mpiexec(words, folder / "source", LIMIT_SECONDS, {})

    def most(pattern: str) -> int:
        """Each rank reports for itself."""
        return max(map(int, re.findall(pattern, output)), default=0)

    figures = {
        "tests": most(r"Ran (\d+) tests"),
        "failed": most(r"failures=(\d+)") + most(r"errors=(\d+)"),
        "skipped": most(r"skipped=(\d+)"),
    }
    problem, allowed = ending(status), JOBS[fabric, ranks]
    if not problem and len(re.findall(r"^OK\b", output, re.MULTILINE)) != ranks:
        problem = "not every rank reported success"
    if not problem and allowed is not None and figures["skipped"] > allowed:
        problem = f"skipped {figures['skipped']} tests, where MPICH skips {allowed}"
    return Result(problem, output, figures)
