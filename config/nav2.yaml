# Starts Nav2's AMCL from the right pose. AMCL keeps map -> odom; we rest until ~/relocalize is called.
# The 2D map must share its origin and axes with the LiDAR map, and AMCL's set_initial_pose must be false.
/**/recognizer:
  ros__parameters:
    mode: on_demand
    odometry: tf
    odom_frame: odom
    base_frame: base_footprint  # AMCL's base_frame_id
    initialpose: initialpose
    publish_tf: false
