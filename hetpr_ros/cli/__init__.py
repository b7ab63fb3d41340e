"""The `hetpr` command. Each subcommand's module is imported only when it runs."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..support.startup import reporting_errors, set_up
from .arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    def run() -> None:
        arguments = parser().parse_args(argv)
        try:
            import_module(f"{__name__}.{arguments.command.replace('-', '_')}").run(arguments)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise SystemExit(141) from None

    set_up()
    return reporting_errors(run)
