"""`hetpr compile`: compile the kernels ahead of their first use, by rehearsing on a small simulated drive."""

import logging
import os
import time
from argparse import Namespace
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..errors import HetprError
from ..methods.bev_search.sweep import score_rows, sweep
from ..settings import LEARNED, METHODS
from ..simulation.drive import Drive
from ..simulation.indoors import warehouse
from ..simulation.mesh import BoxCaster
from ..simulation.recording import write_drive
from ..support.kernels import cache_folder
from .arguments import parser

LENGTH = 24.0  # metres, which gives the 20 frames that STD merges


def run(arguments: Namespace) -> None:
    if cache_folder(sweep) is None:
        raise HetprError("no folder can keep the compiled kernels; set NUMBA_CACHE_DIR to one that can")
    start = time.monotonic()
    logging.getLogger("hetpr_ros").setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch:
        _rehearse(Path(scratch))
    print(f"the kernels are ready, after {time.monotonic() - start:.0f} s")


def _rehearse(folder: Path) -> None:
    bag, site, cloud_map = folder / "drive", folder / "site.hetpr", folder / "cloud.hetpr"
    write_drive(bag, Drive(warehouse(LENGTH, 0), "velodyne", caster=BoxCaster))
    build = ["build-map", bag, "-o", site, "--keep-failed"]
    locate = ["locate", site, bag, "--odometry"]

    print("compiling for maps", flush=True)
    _quietly(*build, "--odometry", "builtin")
    _quietly(*build, "--poses", "/ground_truth")
    _quietly("merge", site, site, "-o", folder / "merged.hetpr", "--keep-failed")
    _quietly("export", site, "--grid", folder / "grid.yaml", "--cloud", folder / "cloud.pcd")
    _quietly("build-map", folder / "cloud.pcd", "-o", cloud_map)
    print("compiling for tracking", flush=True)
    _quietly("track", site, bag, "--odometry", "/odom")
    _quietly("track", site, bag, "--odometry", "builtin")
    for method in METHODS:
        print(f"compiling for {method}", flush=True)
        _quietly(*locate, "/odom", "--method", method, "--aggregate", 5)
    _quietly(*locate, "none")
    _compile_like(sweep, score_rows, 3)  # only a larger map would call it
    _quietly("locate", cloud_map, bag, "--odometry", "builtin")
    if find_spec("torch") and find_spec("safetensors"):
        print(f"compiling for {LEARNED}", flush=True)
        _quietly(*locate, "/odom", "--method", LEARNED, "--weights", _untrained_weights(folder))


def _compile_like(kernel: Any, other: Any, arguments: int) -> None:
    """Compile a kernel for the types that another was given as its first arguments."""
    for signature in other.signatures:
        kernel.compile(signature[:arguments])


def _untrained_weights(folder: Path) -> Path:
    from ..methods.logg3d.network.model import Network

    Network().save(path := folder / "weights.safetensors")
    return path


def _quietly(*words: object) -> None:
    arguments = parser().parse_args([str(word) for word in words])
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        import_module(f"{__package__}.{arguments.command.replace('-', '_')}").run(arguments)
