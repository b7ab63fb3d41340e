# Puts FAST-LIO's path into the map by broadcasting map -> camera_init.
# In FAST-LIO, set publish.scan_publish_en and publish.scan_bodyframe_pub_en to true.
/**/recognizer:
  ros__parameters:
    topic: /cloud_registered_body
    odometry: /Odometry
    odom_frame: camera_init
    base_frame: body
    publish_tf: true
    initialpose: ""
    aggregate: 20  # these clouds no longer look like a Livox's; use 1 for a spinning LiDAR
    deskew: false  # FAST-LIO has done it
