"""The `recognizer` node: callbacks fill a feed, and a worker thread answers its newest window."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import rclpy
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from ..errors import HetprError, one_line
from .feed import Feed, Job
from .health import Health
from .inputs import Inputs
from .map_watch import MapWatch
from .odometer import Odometer
from .parameters import read_parameters
from .publishers import Publishers
from .tracker import LOCALISED, Tracker
from .views import Views

TICK = 0.25  # seconds between looks at who publishes, at the status and at the map file
DIAGNOSTICS_PERIOD = 1.0


class RecognizerNode(Node):
    def __init__(self) -> None:
        super().__init__("recognizer", automatically_declare_parameters_from_overrides=True)
        options, settings = read_parameters(self)
        self.stopping = threading.Event()
        self._on_demand = options.mode == "on_demand"
        self._watch, odometer = MapWatch(Path(options.map).expanduser(), settings), Odometer(options)
        self._tracker = Tracker(self._watch.open(), odometer, options)
        self.get_logger().info(
            f"{settings.method} on {len(self._tracker.recognizer.map)} places of {options.map}"
        )
        self._feed = Feed(settings, options.rate, odometer.awaited)
        self._health = Health(self._feed, lambda text: self.get_logger().warning(text))
        self._inputs = Inputs(self, options, self._feed, odometer, self._health)
        try:
            self._out = Publishers(self, options, self._health)
        except InvalidTopicNameException as error:
            raise HetprError(f"initialpose is {options.initialpose!r}; it must be a topic name") from error
        self._views = Views(self, options.map_frame)
        self.create_service(Trigger, "~/relocalize", self._relocalize)
        steady = Clock(clock_type=ClockType.STEADY_TIME)  # runs on while /clock is silent
        self.create_timer(TICK, self._tick, clock=steady)
        self.create_timer(
            DIAGNOSTICS_PERIOD, lambda: self._out.diagnostics(self._tracker.status), clock=steady
        )

    def work(self) -> None:
        """Answer windows until told to stop. Bad input is reported, and does not end the node."""
        while not self.stopping.is_set():
            job = self._feed.take(TICK)
            resting = self._on_demand and self._tracker.status == LOCALISED and not self._out.awaited
            try:
                if self._watch.replaced():
                    self._reopen()
                elif job and not resting:
                    self._answer(job)
                self._views.show_map(self._tracker.recognizer.map)
            except HetprError as error:
                self._health.report("answer", str(error))

    def _answer(self, job: Job) -> None:
        outcome = self._tracker.answer(job)
        latency_ms = round(1e3 * (time.monotonic() - job.arrival))
        self._out.outcome(
            outcome, job.arrival, {"frames_received": self._feed.frames, "latency_ms": latency_ms}
        )
        self._health.answered(outcome, latency_ms)
        self._views.show(self._tracker.recognizer.map, outcome)

    def _reopen(self) -> None:
        try:
            self._tracker.recognizer = self._watch.open()
        except (HetprError, OSError) as error:
            self._health.report("map", f"the map file has changed and cannot be opened: {one_line(error)}")
        else:
            self._tracker.request()
            self._health.report("map", "the map file was replaced; the new one is in use")

    def _tick(self) -> None:
        self._inputs.refresh()
        self._out.status(self._tracker.status)

    def _relocalize(self, _: Any, response: Trigger.Response) -> Trigger.Response:
        self._tracker.request()
        self._out.request()
        self._out.status(self._tracker.status)
        response.success, response.message = True, "searching"
        return response


def run() -> None:
    """Run the node until it is interrupted, or its worker fails."""
    # Python's own handler stops the spin; rclpy's would close the context under the publishing worker.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node, executor = RecognizerNode(), SingleThreadedExecutor()
        executor.add_node(node)
        with ThreadPoolExecutor(1) as pool:
            worker = pool.submit(node.work)
            try:
                with suppress(KeyboardInterrupt, ExternalShutdownException):
                    while not worker.done():
                        executor.spin_once(TICK)
            finally:
                node.stopping.set()
        worker.result()
    finally:
        rclpy.try_shutdown()
