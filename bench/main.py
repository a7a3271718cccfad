"""Measures an installed Tutti beside Open MPI, MPICH, MVAPICH and Intel MPI, and prints the tables
of docs/performance.md. Peers run both as installed and with the settings that their manuals advise;
Tutti runs only as installed. All traffic stays in a private network namespace.
"""

import argparse
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import applications
from contest import (
    HERE,
    KIB,
    MIB,
    TUTTI,
    Contender,
    Job,
    Times,
    Trial,
    compiled,
    contenders,
    enter_private_network,
    launch,
    take_turns,
)  # fmt: skip
from plot import draw

# A virtual machine's cores move, which changes these times threefold. So runs are short and many, and
# only those with like placements are compared.
PLACED = ("--brief", "--placed")
MOST_REPEATS = 4
GROUPS = {
    "node": [Job(2, {
        "pingpong": [8, 512, 8 * KIB, 64 * KIB, MIB, 16 * MIB],
        "stream": [8, KIB, 64 * KIB, MIB],
        "exchange": [8, 64 * KIB],
        "strided": [KIB, 256 * KIB],
        "deep_queue": [8 * KIB],
        "barrier": [0],
        "allreduce": [8, 8 * KIB, MIB],
        "bcast": [8, MIB],
        "alltoall": [8, 64 * KIB],
    }, PLACED)],
    "threads": [Job(2, {
        "pingpong": [8], "stream": [8], "allreduce": [8], "relay": [8],
    }, ("--multiple", *PLACED))],
    "rma": [Job(2, {"put_get": [8, 64 * KIB], "fetch_add": [8]})],
    "crowded": [Job(8, {
        "exchange": [8, 64 * KIB],
        "barrier": [0],
        "allreduce": [8, 64 * KIB],
        "bcast": [64 * KIB],
        "alltoall": [KIB],
    })],
    "tcp": [Job(2, {
        "pingpong": [8, 64 * KIB, MIB], "stream": [8, 64 * KIB], "exchange": [8],
    }, PLACED)],
    "startup": [Job(2), Job(32)],
    "patterns": [Job(2, {
        "halo": [256, 32 * KIB, 512 * KIB],
        "halo_persistent": [256],
        "halo_faces": [2 * MIB],
        "particles": [32 * KIB],
        "sparse": [256],
        "busy_sender": [MIB],
        "iallreduce": [8, 256 * KIB],
        "allreduce_in_place": [4 * MIB],
        "reduce": [256 * KIB],
        "scan": [8],
        "alltoallv": [64, 256 * KIB],
        "allgatherv": [256 * KIB],
        "scatter_gather": [64, 256 * KIB],
        "neighbours": [KIB],
        "split": [8],
    }, PLACED, "patterns")],
    "crowded_patterns": [Job(8, {
        "halo": [256, 32 * KIB],
        "sparse": [256],
        "iallreduce": [8],
        "scan": [8],
        "alltoallv": [64, 64 * KIB],
        "scatter_gather": [64],
        "split": [8],
    }, program="patterns")],
    "windows": [Job(2, {
        "fence_put": [8, 256 * KIB], "many_gets": [64], "accumulate": [32, 64 * KIB],
    }, PLACED, "patterns")],
    "files": [Job(2, {
        "file_collective": [4 * MIB], "file_independent": [MIB],
    }, PLACED, "patterns")],
}  # fmt: skip


@dataclass(frozen=True)
class Setup:
    prefix: Path
    peers: Path
    rounds: int
    scratch: Path
    plot: Path

    def run(self, group: str, jobs: list[Job], names: tuple[str, ...] = ()) -> Times:
        def trial(job: Job) -> Trial:
            return lambda who: launch(who, compiled(who, job.program, self.scratch), job)

        return self.try_out(group, [trial(job) for job in jobs], names)

    def try_out(self, group: str, trials: list[Trial], names: tuple[str, ...] = ()) -> Times:
        everyone = contenders(group, self.prefix, self.peers)
        chosen = [each for each in everyone if not names or each.name in names]
        return take_turns(chosen, trials, self.rounds)


def medians(rounds: dict[str, list[float]]) -> dict[str, float]:
    return {name: median(figures) for name, figures in rounds.items()}


def compare(times: Times) -> list[float]:
    """Prints each case beside the best peer, and returns the ratios."""
    print("| case | Tutti | best peer | that peer | ratio |\n|---|--:|--:|---|--:|")
    ratios = []
    for case, rounds in times.items():
        peers = medians(rounds)
        ours, sign = max(peers.pop(TUTTI), 1e-9), -1 if case in applications.RATES else 1
        best = min(peers, key=lambda name: sign * peers[name])
        ratios.append((peers[best] / ours) ** sign)
        print(f"| {case} | {ours:.4g} | {peers[best]:.4g} | {best} | {ratios[-1]:.2f} |")
    return ratios


def timed_by(everyone: set[str], times: Times, place: str, often: int = 1) -> Times:
    """The cases of one placement that every contender has met so often."""
    return {
        case: rounds
        for case, rounds in times.items()
        if case.endswith(place)
        and (not place or all(len(rounds.get(name, [])) >= often for name in everyone))
    }


def finishers(times: Times) -> set[str]:
    """The contenders that have not dropped out."""
    counts: Counter[str] = Counter()
    for rounds in times.values():
        counts.update({name: len(figures) for name, figures in rounds.items()})
    return {name for name, count in counts.items() if count == counts[TUTTI]}


def race(setup: Setup, group: str) -> None:
    """Placed cases get more rounds, until all have met one placement as often as was asked."""
    jobs = GROUPS[group]
    places = ["near", "far"] if "--placed" in jobs[0].flags else [""]
    times = setup.run(group, jobs)
    everyone = finishers(times)
    cases = {case.split(",")[0] for case in times}
    for _ in range(MOST_REPEATS):
        if any(len(timed_by(everyone, times, it, setup.rounds)) == len(cases) for it in places):
            break
        for case, rounds in setup.run(group, jobs, tuple(everyone)).items():
            for name, figures in rounds.items():
                times[case][name] += figures
        everyone = finishers(times)
    for place in places:
        if complete := timed_by(everyone, times, place, setup.rounds):
            ratios = compare(complete)
            print(f"\ngeometric mean {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
        if place:
            print(f"{len(complete)} of {len(cases)} cases were timed often enough when {place}\n")


def sizes(setup: Setup) -> None:
    """Draws the plot, and finds the size that costs Tutti most beside the next larger one."""
    powers = [1 << power for power in range(27)]
    names = ("openmpi", "mpich", "mvapich", "intel", TUTTI)
    times = setup.run("node", [Job(2, {"bytes": powers}, PLACED)] * 2, names)
    place = max(["near", "far"], key=lambda it: len(timed_by(set(names), times, it)))
    # A size that nobody timed at that placement is a gap in the lines.
    draw({size: medians(times.get(f"bytes:{size}, {place}", {})) for size in powers}, setup.plot)
    print(f"the plot is of cores that were {place}")
    # A switch of protocol lies at a power of two, so the sizes just beyond matter most.
    steps = sorted({*powers, *(size + 1 for size in powers[:-1]), 40, 41})
    ours = setup.run("node", [Job(2, {"bytes": steps}, ("--brief",))] * 3, (TUTTI,))
    costs = [ours[f"bytes:{size}"][TUTTI] for size in steps]
    cliff, size = max(
        (median(a / b for a, b in zip(smaller, larger, strict=True)), size)
        for size, smaller, larger in zip(steps, costs, costs[1:], strict=False)
    )
    print(f"the worst step: {size} bytes cost {cliff:.2f} times the next size")


def floor(setup: Setup) -> None:
    """Each ping-pong is set against a floor that was measured just before it."""
    program = setup.scratch / "floor"
    subprocess.run(["cc", "-O2", str(HERE / "floor.c"), "-o", str(program)], check=True)
    for group, name in [("node", "cache_line"), ("tcp", "socket")]:
        tutti: Contender = contenders(group, setup.prefix, setup.peers)[-1]
        bench, pairs = compiled(tutti, "mpibench", setup.scratch), []
        for _ in range(setup.rounds):
            words = subprocess.check_output([program], text=True).split()
            ours = launch(tutti, bench, Job(2, {"pingpong": [8]}))["pingpong:8"]
            pairs.append((ours, float(words[words.index(name) + 1])))
        ours, least = sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]
        print(f"8 bytes over {group}: {ours:.3f} µs, against a floor of {least:.3f}")


def matching(setup: Setup) -> None:
    kinds = ["posted", "posted_any", "unexpected", "unexpected_any"]
    kinds += ["posted_shuffled", "unexpected_shuffled"]
    job = Job(2, {kind: [1000, 100_000] for kind in kinds}, program="costs")
    times = setup.run("node", [job], (TUTTI,))
    for kind in kinds:
        few, many = (median(times[f"{kind}:{depth}"][TUTTI]) for depth in job.cases[kind])
        print(f"{kind}: {few:.3f} µs at 1,000 and {many:.3f} at 100,000, {many / few:.2f} times")


def footprint(setup: Setup) -> None:
    jobs = [Job(ranks, {"private_kib": [ranks]}, program="costs") for ranks in (2, 64)]
    jobs.append(Job(8, {"waiting_percent": [1]}, program="costs"))
    compare(replace(setup, rounds=1).run("crowded", jobs))


def hpcc(setup: Setup) -> None:
    """With more ranks than cores, the peers other than Open MPI take minutes over it."""
    for group, ranks, names in [("node", 2, ()), ("crowded", 8, ("openmpi", "openmpi/ucx", TUTTI))]:
        print(f"\n{ranks} ranks\n")
        compare(setup.try_out(group, [partial(applications.hpcc, ranks)], names))


def programs(setup: Setup) -> None:
    both = [applications.OWN_MPI, Contender(TUTTI, setup.prefix)]
    for ranks in (2, 8):
        print(f"\n{ranks} ranks\n")
        chosen = (applications.lammps, applications.meep, applications.mpb)
        trials: list[Trial] = [partial(program, ranks) for program in chosen]
        compare(take_turns(both, trials, setup.rounds))


def main() -> None:
    others = {it.__name__: it for it in (sizes, floor, matching, footprint, hpcc, programs)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Tutti is installed")
    parser.add_argument("--only", nargs="*", choices=[*GROUPS, *others], help="default: all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path("sizes.svg"))
    options = parser.parse_args()
    peers = Path(subprocess.check_output([HERE / "install-peers"], text=True).strip())
    parts = options.only or [*GROUPS, *others]
    if "programs" in parts:
        applications.unpack_debian()
    if "hpcc" in parts:
        applications.build_hpcc(contenders("node", options.prefix.resolve(), peers))
    enter_private_network()
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(options.prefix.resolve(), peers, options.rounds, Path(scratch), options.plot)
        for part in parts:
            print(f"\n## {part}\n", flush=True)
            if part in GROUPS:
                race(setup, part)
            else:
                others[part](setup)


if __name__ == "__main__":
    main()
