"""`play_bag.py MAP BAG OUT METHOD` plays a bag to the node and saves what it publishes as JSON.

It is a program because a generated message package must be on the paths when Python starts.
"""

import json
import sys
from pathlib import Path

from hetpr_ros import Bag
from hetpr_ros.ros.player import running_node

site, source, output, method = sys.argv[1:]
bag = Bag(source)
topics = [bag.scans().topic, "/odom"]
with running_node({"map": site, "odometry": "/odom", "method": method}) as player:
    for topic in topics:
        player.advertise(topic, bag.topics[topic].msgtype)
    player.play(bag.messages(*topics))
    last = max(scan.stamp_ns for scan in bag.scans())
    player.wait(lambda: last in player.answers, 30)
    player.wait(lambda: False, 0.3)
poses = {}
for stamp, message in player.poses.items():
    p, q = message.pose.pose.position, message.pose.pose.orientation
    poses[stamp] = [
        message.header.frame_id,
        [p.x, p.y, p.z, q.x, q.y, q.z, q.w],
        list(message.pose.covariance),
    ]
Path(output).write_text(
    json.dumps({"poses": poses, "answers": player.answers, "exit": player.process.returncode})
)
