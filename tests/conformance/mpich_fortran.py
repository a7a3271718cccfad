"""The Fortran runs of MPICH's test suite."""

from collections.abc import Iterator
from pathlib import Path

import mpich
from harness import Run, Site


def runs(site: Site) -> Iterator[Run]:
    for binding in ["f77", "f90", "f08"]:
        yield from mpich.runs(site, "fortran", Path(binding))
