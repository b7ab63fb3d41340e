"""ROS 1 and ROS 2 bags, and the messages in them."""
