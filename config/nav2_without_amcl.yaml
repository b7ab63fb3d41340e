# Takes the place of Nav2's AMCL: the node broadcasts map -> odom. Do not start AMCL beside it.
# The 2D map must share its origin and axes with the LiDAR map, as one from `hetpr export --grid` does.
/**/recognizer:
  ros__parameters:
    odometry: tf
    odom_frame: odom
    base_frame: base_link  # Nav2's robot_base_frame
    initialpose: ""
    planar: true
    publish_tf: true
