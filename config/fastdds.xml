<?xml version="1.0" encoding="UTF-8"?>
<!-- Lets large clouds through on one host, whole and on time. Give it to the LiDAR's driver or the bag player:
       export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix hetpr_ros)/share/hetpr_ros/config/fastdds.xml
     The default shared-memory segment is smaller than one cloud. This one takes 16 MiB for each process that
     uses it, of the 64 MiB that Docker gives a container.
     It names no network transport, so ROS_LOCALHOST_ONLY and ROS_AUTOMATIC_DISCOVERY_RANGE stay in charge. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
