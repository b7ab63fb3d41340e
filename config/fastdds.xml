<?xml version="1.0" encoding="UTF-8"?>
<!-- Lets large clouds through on one host, whole and on time. Give it to the LiDAR's driver:
       export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix hetpr_ros)/share/hetpr_ros/config/fastdds.xml
     The default shared-memory segment is smaller than one cloud. UDP stays on for other hosts. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
