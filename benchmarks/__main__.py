"""`python -m benchmarks PART...` prints each part's figures as a Markdown table."""

import argparse
from importlib import import_module
from pathlib import Path

from hetpr_ros.support.startup import reporting_errors, set_up

TIMINGS = ("speed", "network", "commands", "large_map", "node")
PARTS = (
    *TIMINGS,
    "soak",
    "two_lidars",
    "sensor_pairs",
    "odometry",
    "off_map",
    "indoors",
    "verification",
    "tracking",
    "tracking_step",
    "recordings",
    "one_cloud",
    "mapping",
)
PEERS = ("scan_context", "ring_pp", "std", "map_closures")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: the first five)"
    )
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"), help="where maps are kept")
    parser.add_argument("--minutes", type=float, default=20.0, help="how long the soak lasts")
    parser.add_argument("--weights", type=Path, help="of logg3d, to time it in the node too")
    for peer in PEERS:
        parser.add_argument(f"--{peer.replace('_', '-')}", metavar="COMMAND", help="see benchmarks/peers.py")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in options.parts or TIMINGS:
        rows = import_module(f"benchmarks.{part}").run(options)
        header = next(rows)
        print(f"\n{part}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
        for row in rows:
            cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    set_up()
    raise SystemExit(reporting_errors(main))
