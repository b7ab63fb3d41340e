"""The `recognizer` node. One thread listens and tracks; searches and slow chores have one each."""

import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import rclpy
from rcl_interfaces.msg import SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import ExternalShutdownException, SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from ..errors import HetprError, one_line
from ..localization.estimate import LOCALISED, Estimate
from ..localization.localizer import Localizer
from .backlog import Arrival
from .broadcast import Broadcast
from .clock import StreamClock
from .handover import Handover
from .health import Health
from .inputs import Inputs
from .last_pose import LastPose
from .located import Located
from .map_watch import MapWatch
from .parameters import WRITABLE, read_parameters
from .priors import Priors
from .publishers import Publishers
from .robot_frames import FramesAtScan
from .status import Status
from .views import Views

TICK = 0.25  # seconds between looks at who publishes, at the status and at the map file
DIAGNOSTICS_TICKS = 4  # a second, as is usual in ROS
SAVE_TICKS = 20  # between writes of the last pose
RENEWALS = 4  # looks at map → odom in each transform_tolerance
SHORTEST_RENEWAL = 0.02  # seconds between them
KEPT_ARRIVALS = 200  # of scans whose search may still end


class RecognizerNode(Node):
    def __init__(self, searcher: Executor, chores: Executor) -> None:
        super().__init__("recognizer", automatically_declare_parameters_from_overrides=True)
        options, settings = read_parameters(self)
        self._options, self._chores, clock = options, chores, StreamClock(self)
        self._maps = MapWatch(
            options.map,
            lambda site: Localizer(site, settings, searcher, search_period=1 / options.rate),
            chores,
        )
        self._health = Health(lambda text: self.get_logger().warning(text))
        self._inputs = Inputs(self, options, self._health, clock)
        self._handover = Handover(self, options, self._health)
        self._priors = Priors(self, options, self._health, self._handover.sent)
        self._out, self._views = Publishers(self, options.map_frame), Views(self, options.map_frame)
        self._broadcast = Broadcast(self, options, clock)
        self._status = Status(clock, rests=options.mode == "on_demand")
        self._last_pose = LastPose(self.get_fully_qualified_name())
        self._saving: Future[None] | None = None
        self._estimate: Estimate | None = None
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=KEPT_ARRIVALS)
        self._rested, self._ticks = False, 0
        self._took_over()

        self.create_service(Trigger, "~/relocalize", self._relocalize)
        self.add_on_set_parameters_callback(self._change_map)
        timers = [(TICK, self._tick)]
        if options.publish_tf and (renewal := options.transform_tolerance / RENEWALS) < TICK:
            timers += [(max(renewal, SHORTEST_RENEWAL), self._broadcast.renew)]
        for period, callback in timers:  # a steady clock runs on while /clock is silent
            self.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
        self._tick()

    @property
    def waitables(self) -> Iterator[Any]:
        """None of rclpy's handlers of QoS events: there are dozens, which triple the cost of every wait."""
        return iter(())

    def work(self) -> bool:
        """Localise the next scan, and return whether more may be ready. Bad input does not end the node."""
        if self._inputs.rewound:  # a bag that loops
            self._inputs.rewound = False
            self._start_afresh()
        if not (arrival := self._inputs.take()):
            return False
        localizer, began = self._maps.localizer, time.monotonic()
        resting = self._options.mode == "on_demand" and self._status.word == LOCALISED
        if localizer is None or (resting and not self._handover.owed and not self._priors.click):
            self._rested = True
            return True
        try:
            self._localise(localizer, arrival)
        except HetprError as error:
            self._health.report("scan", str(error))
        self._health.worked(time.monotonic() - began)
        return bool(self._inputs.backlog)

    def remember(self) -> None:
        if self._options.remember and self._estimate and self._maps.localizer:
            map_id = self._maps.localizer.recognizer.map.header["id"]
            if self._saving and self._saving.done() and (error := self._saving.exception()):
                self._health.report("remember", f"the last pose is not kept: {one_line(error)}")
            self._saving = self._chores.submit(self._last_pose.save, map_id, self._estimate.pose)

    def _localise(self, localizer: Localizer, arrival: Arrival) -> None:
        scan, frames = arrival.scan, self._inputs.frames.at(arrival.scan)
        if self._rested:
            self._rested = False
            localizer.reset()
            if self._priors.click:  # stay awake until it has been judged
                self._start_afresh()
        for prior in self._priors.take(scan.stamp_ns, frames.T_sensor_base, self._status.word == LOCALISED):
            localizer.add_prior(prior)
        self._estimate = estimate = localizer.update(scan, frames.odometry)
        if estimate.relocalised and estimate.pose is not None:
            self.get_logger().info(
                "relocalised at x {:.2f}, y {:.2f}, z {:.2f}".format(*estimate.pose[:3, 3])
            )
            self._handover.request()
        self._broadcast.follow(estimate, frames, time.monotonic() - arrival.at)
        lacking = self._publish_poses(estimate, frames)
        self._status.follow(estimate.localised, not lacking)
        self._out.status(self._status.word, estimate.reason or lacking)
        self._report(estimate, frames, arrival)
        self._views.show(localizer.recognizer.map, estimate)

    def _publish_poses(self, estimate: Estimate, frames: FramesAtScan) -> str:
        """Return which output that the set-up depends on cannot be made, if any."""
        if estimate.pose is None or estimate.covariance is None:
            return ""
        options, sensor = self._options, Located(estimate.pose, estimate.covariance)
        base = None if frames.T_sensor_base is None else sensor.moved(frames.T_sensor_base)
        self._out.poses(estimate.stamp_ns, sensor, base)
        no_base = no_tf = ""
        if base:
            self._handover.offer(estimate.stamp_ns, base)
        elif self._handover.needed or self._handover.owed or self._out.base_wanted:
            no_base = (
                f"no pose is handed over, as no TF links {options.base_frame} to the clouds' frame; "
                "publish the LiDAR's mounting, or set base_frame"
            )
        if options.publish_tf and not self._broadcast.holds(estimate.stamp_ns):
            no_tf = f"map to odom is not broadcast: the LiDAR's pose in {options.odom_frame} is not known"
        self._health.report("base", no_base)
        self._health.report("broadcast", no_tf)
        return no_tf or (no_base if self._handover.needed else "")

    def _report(self, estimate: Estimate, frames: FramesAtScan, arrival: Arrival) -> None:
        health, now = self._health, time.monotonic()
        self._arrivals.append((estimate.stamp_ns, arrival.at))
        health.values |= {"odometry": estimate.motion.source, "latency_ms": round(1e3 * (now - arrival.at))}
        if problem := frames.problem or estimate.motion.problem:
            health.report("odometry", problem)
        if not len(estimate.points):
            health.report(
                "points", "a cloud has no valid point in range; check that the LiDAR is not covered"
            )
        if estimate.reason:
            health.values["last_rejection"] = estimate.reason
        if search := estimate.search:
            latency_ms = round(1e3 * (now - dict(self._arrivals).get(search.stamp_ns, self._arrivals[0][1])))
            self._out.answer(
                search, {"frames_received": self._inputs.backlog.frames, "latency_ms": latency_ms}
            )

    def _tick(self) -> None:
        self._ticks += 1
        self._broadcast.renew()
        self._out.status(self._status.word, "no scans" if self._estimate else "")
        if self._ticks % DIAGNOSTICS_TICKS == 0:
            self._diagnose()
        if self._ticks % SAVE_TICKS == 0:
            self.remember()
        # Asking DDS who is there costs as much as tracking does, so it is done less often while all is well.
        if self._status.word != LOCALISED or self._ticks % DIAGNOSTICS_TICKS == 0:
            self._look_around()

    def _look_around(self) -> None:
        began = time.monotonic()
        self._inputs.refresh(settled=self._status.word == LOCALISED)
        self._broadcast.send_on(self._inputs.tf_topic)
        self._handover.refresh()
        self._priors.refresh()
        try:
            replaced = self._maps.localizer is not None
            if self._maps.refresh():
                self._took_over()
                self._health.report("map", "the map file was replaced; the new one is in use" * replaced)
            if self._maps.localizer:
                self._views.show_map(self._maps.localizer.recognizer.map)
        except (HetprError, OSError) as error:
            self._health.report("map", f"the map file has changed and cannot be opened: {one_line(error)}")
        self._health.worked(time.monotonic() - began)

    def _diagnose(self) -> None:
        waiting = [] if self._maps.localizer else [f"{self._maps.path} is not open"]
        values = self._inputs.values() | self._health.values
        self._out.diagnostics(waiting + self._health.problems(), self._inputs.lidars.silent, values)

    def _took_over(self) -> None:
        assert self._maps.localizer
        recognizer = self._maps.localizer.recognizer
        self.get_logger().info(
            f"{recognizer.settings.method} on {len(recognizer.map)} places of {self._maps.path}"
        )
        self._start_afresh()
        try:
            if self._options.remember and (prior := self._last_pose.load(recognizer.map.header["id"])):
                self._priors.given.append(prior)
        except HetprError as error:
            self._health.report("remember", str(error))

    def _start_afresh(self) -> None:
        """Forget the pose, search, and hand over what is found."""
        if self._maps.localizer:
            self._maps.localizer.reset()
        self._estimate = None
        self._broadcast.stop()
        self._handover.request()
        self._status.restart()
        self._out.status(self._status.word, "")

    def _relocalize(self, _: Any, response: Trigger.Response) -> Trigger.Response:
        self._start_afresh()
        response.success, response.message = True, "searching"
        return response

    def _change_map(self, parameters: list[Parameter]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name == WRITABLE:
                try:
                    self._maps.change(str(parameter.value))
                except (HetprError, OSError) as error:
                    return SetParametersResult(successful=False, reason=one_line(error))
                self._start_afresh()
        return SetParametersResult(successful=True)


def run() -> None:
    """Run the node until it is interrupted."""
    # Python's own handler stops the spin; rclpy's would close the context in the middle of a scan.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        with ThreadPoolExecutor(1) as searcher, ThreadPoolExecutor(1) as chores:
            node, executor = RecognizerNode(searcher, chores), SingleThreadedExecutor()
            executor.add_node(node)
            with suppress(KeyboardInterrupt, ExternalShutdownException):
                while True:
                    executor.spin_once(0 if node.work() else None)
            node.remember()
    finally:
        rclpy.try_shutdown()
