"""`hetpr evaluate`."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from ..evaluation.answers import write_csv
from ..evaluation.protocol import evaluate
from ..evaluation.report import FILES, summary, write_report
from ..maps.map import Map
from ..recognizer import Recognizer
from ..sources.motions import Motions
from ..sources.recordings import open_scans
from .arguments import hints_of, settings_of
from .inputs import protect_inputs, region_of

RECORDED = ("map", "source", "truth", "odometry", "spacing", "radius", "near", "within", "align_truth")


def run(arguments: Namespace) -> None:
    settings, region, lidar_map = settings_of(arguments), region_of(arguments), Map(arguments.map)
    hints = hints_of(arguments)
    scans = open_scans(arguments.source, arguments.topic, **hints)
    protect_inputs(arguments, [arguments.csv, *(arguments.output / name for name in FILES)], scans)
    motions = Motions(scans, settings)
    truth, odometry = motions.poses(arguments.truth), motions.odometry(arguments.odometry)
    scans.hints.refuse_unused()
    arguments.output.mkdir(parents=True, exist_ok=True)
    recognizer = Recognizer(lidar_map, settings)
    with recognizer.in_processes(), ThreadPoolExecutor(1) as meanwhile:
        plots = meanwhile.submit(import_module, "..evaluation.plots", __package__)  # Matplotlib loads slowly
        evaluation = evaluate(
            recognizer,
            scans,
            truth,
            odometry,
            arguments.spacing,
            arguments.radius,
            region,
            arguments.align_truth,
        )
    inputs = {name: getattr(arguments, name) for name in RECORDED} | {"topic": scans.topic}
    inputs |= {name: value for name, value in hints.items() if value}
    context = {"inputs": inputs, "settings": settings.flat(), "map_settings": lidar_map.header["settings"]}
    write_report(arguments.output, evaluation, context)
    if arguments.csv:
        write_csv(arguments.csv, evaluation.answers)
    plots.result().write_plots(arguments.output, evaluation)
    print(summary(evaluation))
    print(f"wrote {', '.join(FILES)} to {arguments.output}")
