"""The arguments of the commands that benchmark, train, compile and demonstrate."""

from pathlib import Path
from typing import Any

from .options import POSES, add_command, count, hint_options, metres, option, path


def declare(commands: Any) -> None:
    benchmark = add_command(
        commands, "benchmark", "score every method on every pair of LiDARs", "CONFIG [options]"
    )
    benchmark.add_argument("config", type=path, metavar="CONFIG", help="a YAML file, or `helipr`")
    option(benchmark, "--root", "DIR", path, None, "the dataset's folder")
    option(benchmark, "-o --output", "DIR", path, Path("hetpr_benchmark"), "for the report and the cache")
    option(benchmark, "--jobs", "N", count, 1, "local processes")
    option(benchmark, "--scheduler", "ADDRESS", str, None, "run on this Dask cluster")
    option(benchmark, "--weights", "FILE", path, None, "trained weights, for logg3d")

    train = add_command(commands, "train", "train LoGG3D-Net, or resume its training", "CONFIG [options]")
    train.add_argument("config", type=path, metavar="CONFIG", help="a YAML file, `helipr` or `drive`")
    option(train, "--root", "DIR", path, None, "the dataset's folder")
    option(train, "--source", "SOURCE", path, None, "one recording to train on, for `drive`")
    option(train, "--topic", "TOPIC", str, None, "its cloud topic, if there are several")
    option(train, "--poses", POSES, str, None, "its sensor's poses")
    option(train, "-o --output", "DIR", path, Path("hetpr_training"), "for weights, curves and checkpoint")
    option(train, "--minutes", "N", metres, None, "stop after this long")
    option(train, "--device", "NAME", str, "auto", "cpu, cuda, or auto for a GPU if there is one")
    hint_options(train)

    convert = add_command(
        commands, "import-weights", "convert a checkpoint of LoGG3D-Net's authors", "CHECKPOINT -o FILE"
    )
    convert.add_argument("checkpoint", type=path, metavar="CHECKPOINT")
    convert.add_argument("-o", "--output", required=True, type=path, metavar="FILE", help="a .safetensors")
    option(convert, "--intensity-limit", "N", metres, 1000.0, "the clouds' intensity that counts as 1")

    add_command(commands, "compile", "compile the kernels now, so that no later start waits for them", "")

    demo = add_command(
        commands, "demo", "simulate two drives, build a map, run the node and write a report", "[-o DIR]"
    )
    option(demo, "-o --output", "DIR", path, Path("hetpr_demo"), "the folder to fill")
