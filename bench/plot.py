"""Latency and bandwidth against size."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

NAMES = {
    "tutti": "Tutti",
    "openmpi": "Open MPI",
    "mpich": "MPICH",
    "mvapich": "MVAPICH",
    "intel": "Intel MPI",
}
LONGEST_FOR_LATENCY = 16 << 10


def spelled(size: int) -> str:
    power = (size.bit_length() - 1) // 10
    return f"{size >> 10 * power} {['B', 'KiB', 'MiB'][power]}"


def draw(microseconds: dict[int, dict[str, float]], path: Path) -> None:
    """`microseconds` is by size, and then by contender."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    latency, bandwidth = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    short = [size for size in microseconds if size <= LONGEST_FOR_LATENCY]
    long = [size for size in microseconds if size >= 1024]
    for name, label in NAMES.items():
        times = {size: each.get(name, float("nan")) for size, each in microseconds.items()}
        width = 2.8 if name == "tutti" else 1.2
        latency.plot(short, [times[size] for size in short], label=label, linewidth=width)
        bandwidth.plot(long, [size / times[size] / 1000 for size in long], linewidth=width)
    for axes, sizes, title in [
        (latency, short, "Latency, µs"),
        (bandwidth, long, "Bandwidth, GB/s"),
    ]:
        axes.set_xscale("log", base=2)
        axes.set_xticks(sizes[::3], [spelled(size) for size in sizes[::3]])
        axes.set_title(title)
        axes.grid(alpha=0.3)
    latency.set_yscale("log")
    bandwidth.set_ylim(bottom=0)
    latency.legend()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "tutti"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
