"""Recognitions as ROS messages."""

from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, PoseWithCovarianceStamped, Quaternion
from std_msgs.msg import Header

from ..clouds.trajectory import to_rows
from ..recognizer import Recognition

UNREGISTERED_VARIANCES = [25.0] * 3 + [0.03] * 3  # of a method's rough pose: 5 m and 10 degrees


def pose_message(answer: Recognition, frame: str) -> PoseWithCovarianceStamped:
    assert answer.pose is not None
    message = PoseWithCovarianceStamped(header=_header(answer, frame))
    x, y, z, qx, qy, qz, qw = to_rows(answer.pose).tolist()
    message.pose.pose.position = Point(x=x, y=y, z=z)
    message.pose.pose.orientation = Quaternion(x=qx, y=qy, z=qz, w=qw)
    if answer.covariance is None:
        message.pose.covariance[::7] = UNREGISTERED_VARIANCES
    else:
        message.pose.covariance[:] = answer.covariance.ravel()
    return message


def answer_message(answer: Recognition, frame: str, name: str, extras: dict[str, object]) -> DiagnosticArray:
    values = {
        "accepted": int(answer.accepted),
        "reason": answer.reason,
        "place": answer.place,
        "place_stamp_ns": answer.place_stamp_ns,
        "score": answer.score,
        "overlap": answer.overlap,
        **extras,
    }
    status = DiagnosticStatus(
        level=DiagnosticStatus.OK if answer.accepted else DiagnosticStatus.WARN,
        name=name,
        message=answer.reason or "accepted",
        values=[
            KeyValue(key=key, value="" if value is None else str(value)) for key, value in values.items()
        ],
    )
    return DiagnosticArray(header=_header(answer, frame), status=[status])


def _header(answer: Recognition, frame: str) -> Header:
    seconds, nanoseconds = divmod(answer.stamp_ns, 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame)
