# Starts Nav2's AMCL from the right pose, and corrects it after a carry or when it strays. AMCL keeps map -> odom.
# The 2D map must share its origin and axes with the LiDAR map, as one from `hetpr export --grid` does.
/**/recognizer:
  ros__parameters:
    odometry: tf
    odom_frame: odom
    base_frame: base_footprint  # AMCL's base_frame_id
    initialpose: initialpose
    watch: amcl_pose
    planar: true
    publish_tf: false
