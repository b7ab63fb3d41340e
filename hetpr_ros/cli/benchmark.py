"""`hetpr benchmark`."""

import logging
from argparse import Namespace

from ..errors import HetprError
from ..evaluation.matrix.config import read_config
from ..evaluation.matrix.report import overview, write_report
from ..evaluation.matrix.run import run_benchmark
from ..maps import indexes


def run(arguments: Namespace) -> None:
    if arguments.jobs < 1 or (arguments.scheduler and arguments.jobs > 1):
        raise HetprError("give either --jobs of 1 or more, or --scheduler")
    config = read_config(arguments.config, arguments.root, arguments.weights)
    indexes.log.setLevel(logging.WARNING)  # every map of the cache has its descriptors derived
    results = run_benchmark(config, arguments.output / "cache", arguments.jobs, arguments.scheduler)
    table = overview(config, write_report(arguments.output, config, results), config.pairs)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())
    print(f"wrote {arguments.output / 'report.html'}")
