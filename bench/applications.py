"""Real programs as trials: HPC Challenge, built for each contender, and Debian's binaries."""

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from contest import HERE, Contender, Figures, output_of

ECOSYSTEM = HERE.parent / "tests/ecosystem"
# Of these, more is better.
RATES = {"RandomlyOrderedRingBandwidth_GBytes", "MPIRandomAccess_GUPs", "MPIFFT_Gflops"}
HPCC_FIGURES = {"RandomlyOrderedRingLatency_usec", *RATES}
MELT = "/usr/share/lammps/examples/melt/in.melt"


class DebianOpenMpi(Contender):
    """The MPI that Debian's binaries were built for. It exists only under `ECOSYSTEM/debian`."""

    def mpiexec(self, ranks: int) -> list[str]:
        return ["mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", str(ranks)]


OWN_MPI = DebianOpenMpi("debian's openmpi", Path("/usr"))


def hpcc_of(contender: Contender) -> Path:
    return HERE.parent / "target/hpcc" / contender.name.split("/")[0]


def unpack_debian() -> None:
    """It takes the network, as `build_hpcc` does."""
    subprocess.run([ECOSYSTEM / "debian", "true"], check=True)


def build_hpcc(everyone: list[Contender]) -> None:
    for contender in everyone:
        if not (hpcc_of(contender) / "hpcc").exists():
            # A peer's own libraries would take the place of those of the system's tools.
            settings = contender.environment() | {"LD_LIBRARY_PATH": ""}
            subprocess.run([ECOSYSTEM / "hpcc", hpcc_of(contender)], env=settings, check=True)


def hpcc(ranks: int, contender: Contender) -> Figures:
    """Its sample input, on a grid that fits the ranks."""
    folder, rows = hpcc_of(contender), 1 if ranks < 4 else 2
    text = (folder / "_hpccinf.txt").read_text()
    for count, name in [(rows, "Ps"), (ranks // rows, "Qs")]:
        text = re.sub(rf"^\d+( +{name})$", rf"{count}\1", text, flags=re.MULTILINE)
    (folder / "hpccinf.txt").write_text(text)
    (folder / "hpccoutf.txt").write_text("")
    output_of(contender, [*contender.mpiexec(ranks), "./hpcc"], folder)
    results = (folder / "hpccoutf.txt").read_text()
    found = dict(re.findall(r"^(\w+)=(\S+)$", results, re.MULTILINE))
    has_passed = found.get("Success") == "1"
    return {name: float(found[name]) for name in sorted(HPCC_FIGURES) if has_passed}


def debian_program(name: str, command: list[str], ranks: int, contender: Contender) -> Figures:
    """It is one binary, built for Open MPI, which prints the time of its main loop."""
    inside = [str(ECOSYSTEM / "debian"), "env", "OMP_NUM_THREADS=1", *contender.mpiexec(ranks)]
    with tempfile.TemporaryDirectory() as folder:
        output = output_of(contender, [*inside, *command], Path(folder)) or ""
    found = re.search(r"Loop time of (\S+)", output)
    return {f"{name}_seconds": float(found[1])} if found else {}


lammps = partial(debian_program, "lammps", ["lmp", "-in", MELT, "-log", "none"])
# These two write their fields through parallel HDF5.
meep = partial(debian_program, "meep", ["meep", str(HERE / "waveguide.ctl")])
mpb = partial(debian_program, "mpb", ["mpb-mpi", str(HERE / "crystal.ctl")])
