"""TF messages, live or in a bag."""

from collections.abc import Iterator

import numpy as np

from ...geometry.trajectory import Frames, valid_rows
from ...motion.frame_tree import FrameTree
from .bag import Bag
from .messages import Bytes, deserialize, stamp_of

TF = "tf2_msgs/msg/TFMessage"
TF_TYPES = (TF, "tf/msg/tfMessage")  # alike on the wire


def decode_transforms(data: Bytes, ros1: bool = False) -> Iterator[tuple[int, list[float], Frames]]:
    """Yield each valid transform's stamp, its x, y, z, qx, qy, qz, qw, and its frames."""
    for link in deserialize(data, TF, ros1).transforms:
        p, q = link.transform.translation, link.transform.rotation
        row = [p.x, p.y, p.z, q.x, q.y, q.z, q.w]
        if valid_rows(np.array(row)):
            yield (
                stamp_of(link),
                row,
                Frames(link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")),
            )


def read_tree(bag: Bag, cloud_topic: str, needed: Frames) -> FrameTree:
    """Return the TF of a cloud topic's robot; only the static part if that links the `needed` frames."""
    tree = FrameTree()
    for name in ("tf_static", "tf"):
        if tree.newest_ns(needed) is not None:
            break
        topics = [topic for topic in bag.topics_of(TF_TYPES) if topic.rpartition("/")[2] == name]
        own = [topic for topic in topics if cloud_topic.startswith(topic.removesuffix(name))]
        if own or len(topics) == 1:
            for *_, data in bag.records(max(own or topics, key=len)):
                for transform in decode_transforms(data, bag.ros1):
                    tree.add(*transform, static=name == "tf_static")
    return tree
