"""Jobs with time limits, and the record of how they ended."""

import hashlib
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The exit status of mpiexec when its own time limit ends a job.
TIMED_OUT = 110
# Each job gets a network of its own, with only loopback in it.
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c"]
ISOLATED += ['/sbin/ip link set lo up && exec "$@"', "sh"]
# A mistake that `mpiexec --check` names, or a deadlock that it has brought out. One between two jobs
# is not found, and shows only at the time limit, as a message that all but matches.
REPORT_OF_CHECK = re.compile(r"--check:|--check buffers no send|holds a message from rank")
RUNNING: set[subprocess.Popen[bytes]] = set()


@dataclass
class Result:
    """`problem` is empty for a pass."""

    problem: str = ""
    output: str = ""
    figures: dict[str, int] = field(default_factory=dict)
    calls: list[str] = field(default_factory=list)
    seconds: float = 0
    build: str = ""
    # Whether `--check` reported something, which the part of the output that is kept may not show.
    is_reported: bool = False


@dataclass
class Run:
    """The name is a path, whose leading parts select it."""

    name: str
    perform: Callable[[], Result]
    # Whether no other run may go on beside it.
    alone: bool = False


@dataclass
class Site:
    """The installed tree under test, and the folder that holds the suites."""

    prefix: Path
    work: Path
    # Whether jobs run under `mpiexec --check`.
    checked: bool = False

    def prepare(self, suite: str) -> Path:
        subprocess.run([HERE / "prepare", self.prefix, self.work, suite], check=True)
        return self.work / suite

    def build(self) -> str:
        """Changes whenever the tree's code does."""
        digest = hashlib.sha256()
        for path in [*sorted(self.prefix.glob("lib/**/*.so*")), self.prefix / "bin/mpiexec"]:
            digest.update(b"" if path.is_symlink() else path.read_bytes())
        return digest.hexdigest()[:12]

    def mpiexec(
        self, words: list[str], folder: Path, limit: float, settings: dict[str, str]
    ) -> tuple[int | None, str]:
        """The exit status, or None if time ran out, and all the output."""
        # The suites may have been built with another tree.
        paths = {"PATH": f"{self.prefix}/bin:{os.environ['PATH']}"}
        paths |= {"LD_LIBRARY_PATH": f"{self.prefix}/lib", "HOME": "/nonexistent"}
        with tempfile.TemporaryFile() as output:
            job = subprocess.Popen(
                [*ISOLATED, "mpiexec", *["--check"] * self.checked, *words],
                cwd=folder,
                env=os.environ | paths | settings,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
            RUNNING.add(job)
            try:
                status: int | None = job.wait(limit)
            except subprocess.TimeoutExpired:
                status = None
                stop(job)
            RUNNING.discard(job)
            output.seek(0)
            return status, output.read().decode(errors="replace")


def stop(job: subprocess.Popen[bytes]) -> None:
    """A launcher that is asked first takes its ranks with it."""
    os.killpg(job.pid, signal.SIGTERM)
    try:
        job.wait(10)
    except subprocess.TimeoutExpired:
        os.killpg(job.pid, signal.SIGKILL)
        job.wait()


def interrupt(number: int, _: object) -> None:
    """Ends the jobs and this program at once, so that no half-done run is recorded."""
    for job in list(RUNNING):
        os.kill(job.pid, signal.SIGTERM)
    os._exit(128 + number)


def ending(status: int | None) -> str:
    """What is wrong with the end of a job that should succeed."""
    if status in (None, TIMED_OUT):
        return "ran out of time"
    return f"exit status {status}" if status else ""


class Record:
    """The latest result of each run. It is appended to, so an interruption loses nothing."""

    def __init__(self, site: Site) -> None:
        self.path = site.work / ("checked.jsonl" if site.checked else "results.jsonl")
        self.build, self.checked = site.build(), site.checked
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.results = {name: Result(**fields) for name, fields in map(json.loads, lines)}

    def perform(self, run: Run) -> Result:
        start = time.monotonic()
        result = run.perform()
        result.seconds, result.build = round(time.monotonic() - start, 2), self.build
        result.is_reported = bool(REPORT_OF_CHECK.search(result.output))
        result.output = result.output[-20_000:] if result.problem else ""
        self.results[run.name] = result
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps([run.name, asdict(result)]).encode() + b"\n")
        return result
