"""Tutti and its peers as contenders, which take turns at the same program."""

import os
import shlex
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
KIB, MIB = 1 << 10, 1 << 20
RUN_LIMIT_SECONDS = 90
GRACE_SECONDS = 10
TUTTI = "tutti"

Figures = dict[str, float]  # by case
Times = dict[str, dict[str, list[float]]]  # case -> contender -> the figure of each round


@dataclass(frozen=True)
class Job:
    """One launch. With no cases, the launch itself is what is timed."""

    ranks: int
    cases: dict[str, list[int]] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    program: str = "mpibench"

    def arguments(self) -> list[str]:
        sized = [f"{case}:{size}" for case, sizes in self.cases.items() for size in sizes]
        return [*self.flags, *sized]


@dataclass(frozen=True)
class Contender:
    """An installation, and the environment it runs with."""

    name: str
    prefix: Path
    settings: str = ""

    def mpiexec(self, ranks: int) -> list[str]:
        return [f"{self.prefix}/bin/mpiexec", "-n", str(ranks)]

    def environment(self) -> dict[str, str]:
        return {
            **os.environ,
            "PATH": f"{self.prefix}/bin:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": f"{self.prefix}/lib",
            **dict(word.split("=", 1) for word in shlex.split(self.settings)),
        }


Trial = Callable[[Contender], Figures]


def peers_for(group: str, folder: Path) -> list[Contender]:
    openmpi = (
        "OMPI_CC=gcc OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"
        " PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_btl_tcp_if_include=lo"
    )
    is_crowded = group in ("crowded", "crowded_patterns", "startup")
    hydra = "MPICH_CC=gcc" + ("" if is_crowded else " HYDRA_BINDING=core")
    intel = f"I_MPI_ROOT={folder}/intel I_MPI_CC=gcc FI_PROVIDER_PATH={folder}/intel/lib"
    ob1 = f"{openmpi} OMPI_MCA_pml=ob1 OMPI_MCA_osc=^ucx"
    ucx = f"{openmpi} OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any"
    if group == "tcp":
        settings = {
            "openmpi": f"{ob1} OMPI_MCA_btl=self,tcp",
            "openmpi/ucx": f"{ucx} UCX_TLS=self,tcp",
            "mpich": f"{hydra} MPIR_CVAR_NOLOCAL=1 UCX_TLS=self,tcp FI_PROVIDER=tcp",
            "intel": f"{intel} I_MPI_FABRICS=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo",
        }
    elif is_crowded:
        settings = {
            "openmpi": f"{ob1} OMPI_MCA_btl=self,sm OMPI_MCA_mpi_yield_when_idle=1",
            "mpich": hydra,
            "intel": f"{intel} I_MPI_FABRICS=shm I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=1",
        }
    else:
        settings = {
            "openmpi": f"{ob1} OMPI_MCA_btl=self,sm",
            "openmpi/ucx": ucx,
            "mpich": hydra,
            "mvapich": hydra,
            "intel": intel,
            "intel/shm": f"{intel} I_MPI_FABRICS=shm",
        }
    return [Contender(name, folder / name.split("/")[0], words) for name, words in settings.items()]


def compiled(contender: Contender, name: str, scratch: Path) -> Path:
    program = scratch / f"{name}-{contender.name.split('/')[0]}"
    if not program.exists():
        command = [f"{contender.prefix}/bin/mpicc", "-O2", f"{HERE}/{name}.c", "-o", str(program)]
        subprocess.run(command, env=contender.environment(), check=True)
    return program


def output_of(contender: Contender, command: list[str], folder: Path | None = None) -> str | None:
    """`None` where the run fails, or runs out of time."""
    with subprocess.Popen(
        command, env=contender.environment(), cwd=folder, text=True, start_new_session=True,
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
    ) as process:  # fmt: skip
        try:
            output, errors = process.communicate(timeout=RUN_LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            print(f"{contender.name} ran out of time", file=sys.stderr)
            return None
    if process.returncode != 0:
        print(f"{contender.name} failed ({process.returncode}): {errors[-400:]}", file=sys.stderr)
        return None
    return output


def launch(contender: Contender, program: Path, job: Job) -> Figures:
    """The figure for each case; nothing where the run fails."""
    start = time.perf_counter()
    command = [*contender.mpiexec(job.ranks), str(program), *job.arguments()]
    output = output_of(contender, command, program.parent)
    if output is None:
        return {}
    if not job.cases:
        return {f"{job.ranks}_ranks": (time.perf_counter() - start) * 1e6}
    rows = (line.split() for line in output.splitlines())
    cases = (row for row in rows if len(row) > 1 and row[0] in job.arguments())
    times = {", ".join([case, *place]): float(figure) for case, figure, *place in cases}
    if len(times) != len(job.arguments()) - len(job.flags):
        print(f"{contender.name} left cases out", file=sys.stderr)
        return {}
    return times


def contenders(group: str, prefix: Path, peers: Path) -> list[Contender]:
    transport = "OMPI_MCA_btl=self,tcp" if group == "tcp" else ""
    return [*peers_for(group, peers), Contender(TUTTI, prefix, transport)]


def take_turns(everyone: list[Contender], trials: list[Trial], rounds: int) -> Times:
    """Round after round, so that a noisy moment hits them all. A peer that fails drops out."""
    times: Times = defaultdict(lambda: defaultdict(list))
    for turn in range(rounds):
        for contender in everyone if turn % 2 == 0 else everyone[::-1]:
            for trial in trials:
                results = trial(contender)
                if not results and contender.name == TUTTI:
                    sys.exit("Tutti did not finish")
                if not results:
                    print(f"{contender.name} did not finish.\n")
                    everyone = [each for each in everyone if each != contender]
                for case, figure in results.items():
                    times[case][contender.name].append(figure)
    return times


def enter_private_network() -> None:
    if os.environ.get("BENCH_ISOLATED"):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return
    namespaces = "-n" if os.geteuid() == 0 else "-rn"
    command = ["unshare", namespaces, sys.executable, *sys.argv]
    os.execvpe("unshare", command, {**os.environ, "BENCH_ISOLATED": "1"})
