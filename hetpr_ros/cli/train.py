"""`hetpr train`. It finds its recordings as the benchmark does."""

import logging
import math
from argparse import Namespace
from contextlib import nullcontext
from itertools import chain, product
from pathlib import Path

from ..errors import HetprError
from ..evaluation.matrix.config import Config
from ..evaluation.matrix.inputs import Input, checked_input, digest, find_inputs
from ..evaluation.matrix.run import claimed
from ..support.progress import hide_bars, progress
from ..training.clouds import Clouds, Recording, write_clouds
from ..training.recipe import Dataset, Recipe, read_recipe
from ..training.records import WEIGHTS, clear_drafts
from ..training.team import join_team
from ..training.trainer import Trainer, log
from .arguments import hints_of


def run(arguments: Namespace) -> None:
    recipe, dataset = read_recipe(arguments.config)
    folder, cache = arguments.output, arguments.output / "cache"
    hints = hints_of(arguments) if arguments.source else {}
    with join_team(arguments.device) as team:
        if not team.leads:
            hide_bars()
            log.setLevel(logging.WARNING)
        shaping = [recipe.spacing, recipe.inputs.flat(), recipe.settings.flat()]
        recordings = [
            Recording(
                own.source, own.topic, own.truth, hints, group, cache / digest(own.fingerprint, shaping)
            )
            for group, own in _inputs(arguments, recipe, dataset)
        ]
        with claimed(cache) if team.leads else nullcontext():
            if team.leads:
                clear_drafts(folder)
            team.total()
            for recording in progress(recordings[team.rank :: team.size], "reading recordings"):
                if not recording.kept.exists():
                    write_clouds(recording, recipe)
            team.total()
            trainer = Trainer(recipe, Clouds(recordings), folder, team)
            outcome = trainer.run(math.inf if arguments.minutes is None else 60 * arguments.minutes)
        if team.leads:
            print(f"{outcome}\nthe weights are {folder / WEIGHTS}")


def _inputs(arguments: Namespace, recipe: Recipe, dataset: Dataset) -> list[tuple[int, Input]]:
    """Return each recording with the number of its super sequence."""
    if arguments.source:
        if arguments.root or dataset.sequences:
            raise HetprError("--source is for a recipe without `sequences`, such as `drive`, and no --root")
        if not arguments.poses:
            raise HetprError("training needs the sensor's poses; give a topic or a file with --poses")
        source = arguments.source.resolve()
        return [(0, checked_input(source, arguments.topic, arguments.poses, **hints_of(arguments)))]
    if not dataset.sequences:
        raise HetprError(f"{arguments.config} lists no `sequences`; add them, or give --source and --poses")
    if arguments.topic or arguments.poses:
        raise HetprError("--topic and --poses go with --source; in a recipe, set `topic` and `truth`")
    root: Path | None = arguments.root or dataset.root
    if root is None or not root.is_dir():
        problem = f"there is no folder {root}" if root else "no folder is set"
        raise HetprError(f"{problem}; give the dataset's with --root")
    layout = {name: getattr(recipe, name) for name in ("source", "topic", "truth")}
    inputs = find_inputs(Config(root.resolve(), [], dataset.sensors, **layout), chain(*dataset.sequences))
    return [
        (group, inputs[name])
        for group, sequences in enumerate(dataset.sequences)
        for name in product(sequences, dataset.sensors)
    ]
