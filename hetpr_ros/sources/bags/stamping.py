"""Header stamps, checked against the times at which their messages were recorded."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import median_low
from typing import Generic, TypeVar

from ...errors import HetprError
from ...scans.windows import JITTER_NS
from ..scans import Clock

log = logging.getLogger(__name__)

Content = TypeVar("Content")

AHEAD = 15  # messages that are read ahead, and so the longest run of stray stamps that is mended
HEAD_NS = 1_500_000_000  # of record time at the start, in which any usable stamp has a fraction of a second
LONGEST_HEAD = 1000  # messages
STRAY_NS = 250_000_000  # further than record times jitter
LONGEST_STEP_NS = 3600 * 10**9  # between the stamps of one recording
SWAPPED = 3  # messages that a late one may have been overtaken by


@dataclass(frozen=True)
class Stamped(Generic[Content]):
    record_ns: int
    stamp_ns: int
    frame: str
    content: Content


def head_of(messages: Iterator[Stamped[Content]]) -> list[Stamped[Content]]:
    """Take the first messages of a stream, enough to judge its clock by."""
    head = []
    for message in messages:
        head.append(message)
        if len(head) >= (AHEAD if message.record_ns - head[0].record_ns >= HEAD_NS else LONGEST_HEAD):
            break
    return head


def clock_of(head: Sequence[Stamped[Content]], topic: str) -> Clock:
    """Judge a stream's stamps, and warn if they are of no use: stuck, as at zero, or whole seconds."""
    stamps = {message.stamp_ns for message in head}
    repeated = 3 * len({(message.frame, message.stamp_ns) for message in head}) <= 2 * len(head)
    if not repeated or (len(stamps) > 1 and any(stamp % 10**9 for stamp in stamps)):
        return Clock(median_low(message.stamp_ns - message.record_ns for message in head))
    fault = f"the header stamps of {topic} are {'whole seconds' if len(stamps) > 1 else 'all the same'}"
    if len({message.record_ns for message in head}) <= len(stamps):
        raise HetprError(f"{fault}, and so are their record times; record it again with true stamps")
    log.warning("%s; using the times at which they were recorded", fault)
    return Clock(0, rough=True)


def steadied(messages: Iterable[Stamped[Content]], clock: Clock) -> Iterator[Stamped[Content]]:
    """Yield messages with usable stamps, in the order of those."""
    if clock.rough:
        return (replace(message, stamp_ns=message.record_ns) for message in messages)
    return _in_order(_without_strays(messages))


def _without_strays(messages: Iterable[Stamped[Content]]) -> Iterator[Stamped[Content]]:
    """Where stamps leap and soon return, give them their neighbours' lead over the record time.

    A median keeps a lasting step as it is. Steady stamps are never touched, however a recorder stalls.
    """
    leads: deque[int] = deque(maxlen=2 * AHEAD + 1)
    waiting: deque[Stamped[Content]] = deque()
    suspects = 0
    for message in chain(messages, [None]):
        if message:
            if waiting and not -STRAY_NS < message.stamp_ns - waiting[-1].stamp_ns < LONGEST_STEP_NS:
                suspects = 2 * AHEAD + 1
            leads.append(message.stamp_ns - message.record_ns)
            waiting.append(message)
        while len(waiting) > (AHEAD if message else 0):
            due, suspects = waiting.popleft(), suspects - 1
            usual_ns = due.record_ns + median_low(leads) if suspects >= 0 else due.stamp_ns
            yield replace(due, stamp_ns=usual_ns) if abs(usual_ns - due.stamp_ns) > STRAY_NS else due


def _in_order(messages: Iterable[Stamped[Content]]) -> Iterator[Stamped[Content]]:
    waiting: list[Stamped[Content]] = []
    for message in messages:
        at = len(waiting)
        while at and 0 < waiting[at - 1].stamp_ns - message.stamp_ns < JITTER_NS:
            at -= 1
        waiting.insert(at, message)
        if len(waiting) > SWAPPED:
            yield waiting.pop(0)
    yield from waiting
