"""`hetpr view`."""

import threading
import webbrowser
from argparse import Namespace
from contextlib import suppress

from ..mapping.viewer import view_map
from ..maps.map import Map


def run(arguments: Namespace) -> None:
    with (
        view_map(Map(arguments.map), arguments.track, arguments.port) as address,
        suppress(KeyboardInterrupt),
    ):
        print(f"showing {arguments.map} at {address}; end with Ctrl-C", flush=True)
        if not arguments.no_browser:
            webbrowser.open(address)
        threading.Event().wait()
