# The protocol of the HeLiPR benchmark:  hetpr benchmark helipr --root /data/HeLiPR -o results
# Copy this file to change it. Only `pairs` is required; the other values here are the defaults.
title: HeLiPR benchmark
# root: /data/HeLiPR      # in place of --root; a relative path counts from this file

# In the benchmark's name "Bridge02-03", the first number is the query.
# A pair that names one sequence twice is loop closure within that drive.
pairs:
  - {query: Roundabout01, map: Roundabout03}
  - {query: Town01, map: Town03}
  - {query: Bridge01, map: Bridge04}
  - {query: Bridge02, map: Bridge03}
sensors: [Ouster, Velodyne, Avia, Aeva]
methods: [bev_search, scan_context, std, ring_pp]
# weights: training/weights.safetensors   # in place of --weights; either adds logg3d to the methods

# Where a recording is, under the root. {sequence}, {sensor} and {sensor_lower} are filled in.
source: "{sequence}"      # a HeLiPR folder or a bag
topic: "{sensor}"         # the sensor of a HeLiPR folder, or a bag's topic; "" for the only one
truth: ground_truth       # a HeLiPR folder's own poses, a topic, or a file under the root
motion: truth             # what merges a query's frames: truth, none, or a topic or file of odometry

place_spacing: 5          # m
query_spacing: 10         # m
radius: 7.5               # a place this near the query is right, m
exclude_seconds: 30       # in loop closure, places more recent than this do not count

settings:                 # any of those in `hetpr locate --help`
  aggregate: 0            # 20 frames of the Avia, 20 of any sensor for std, and 1 otherwise
  anchor: first           # as the dataset's toolbox has it
  voxel: 0.2
  max_range: 100
  verify: false           # raw method scores
