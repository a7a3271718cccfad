"""Which of the standard's functions the library exports, and which our own programs call.

Calls are counted as a profiler would: a preloaded library takes each MPI_ name, notes it, and goes
on to the PMPI_ name.
"""

import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from harness import HERE, Result, Run, Site, ending

PROGRAMS = HERE.parent / "programs"
# Programs outside library/, with the words for mpiexec and the exit status that is a pass.
OTHERS = [
    ("tool", "-n 2 --mca btl_sm_eager_limit 3k PROGRAM", 0),
    ("launch", "-n 2 PROGRAM abort 7", 7),
]
LIMIT_SECONDS = 120
BUILDING = threading.Lock()

LIST_STANDARD = """
import pympistandard as standard
standard.use_api_version(1)
for procedure in standard.all_iso_c_procedures():
    print(procedure.express.iso_c.name)
    if procedure.has_embiggenment():
        print(procedure.express.embiggen.iso_c.name)
"""

NOTE = """
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
static void note(const char *name, volatile int *noted) {
    FILE *calls = *noted ? NULL : fopen(getenv("NOTE_CALLS_IN"), "a");
    *noted = 1;
    if (calls) fprintf(calls, "%s\\n", name), fclose(calls);
}
"""


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def of_the_standard(site: Site) -> set[str]:
    python = site.prepare("standard") / "venv/bin/python"
    return set(output_of(python, "-c", LIST_STANDARD).split())


def exported(site: Site) -> set[str]:
    """Those that have both their names."""
    symbols = set(output_of("nm", "-D", site.prefix / "lib/libmpi_abi.so.1").split())
    return {name for name in symbols if f"P{name}" in symbols}


@cache
def profiler(prefix: Path, work: Path) -> Path:
    header, source = (prefix / "include/mpi.h").read_text(), NOTE
    for result, name, parameters in re.findall(r"^(\w+) (MPI_\w+)\((.*)\);", header, re.MULTILINE):
        names = re.findall(r"(\w+)(?:\[\w*\])*(?:,|$)", parameters.removesuffix("void"))
        source += f'{result} {name}({parameters}) {{ static int noted; note("{name}", &noted); '
        source += f"return P{name}({', '.join(names)}); }}\n"
    (work / "profiler.c").write_text(source)
    library = work / "profiler.so"
    output_of(prefix / "bin/mpicc", "-shared", "-fPIC", work / "profiler.c", "-o", library)
    return library


def runs(site: Site) -> Iterator[Run]:
    for source in sorted(PROGRAMS.glob("library/*.c")):
        ranks = source.read_text().splitlines()[0].removeprefix("// ranks: ")
        yield Run(
            f"functions/{source.stem}", partial(judge, site, source, f"-n {ranks} PROGRAM", 0)
        )
    for name, words, status in OTHERS:
        yield Run(f"functions/{name}", partial(judge, site, PROGRAMS / f"{name}.c", words, status))


def judge(site: Site, source: Path, words: str, expected: int) -> Result:
    with BUILDING:
        library = profiler(site.prefix, site.work)
    with tempfile.TemporaryDirectory() as scratch:
        program, calls = Path(scratch, "program"), Path(scratch, "calls")
        output_of(site.prefix / "bin/mpicc", source, "-pthread", "-lm", "-o", program)
        calls.touch()
        command = ["-x", f"LD_PRELOAD={library}", "-x", f"NOTE_CALLS_IN={calls}"]
        command += [word.replace("PROGRAM", str(program)) for word in words.split()]
        status, output = site.mpiexec(command, Path(scratch), LIMIT_SECONDS, {})
        problem = "" if status == expected else ending(status) or "succeeded"
        return Result(problem, output, calls=sorted(set(calls.read_text().split())))
