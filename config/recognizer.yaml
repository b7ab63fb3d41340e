# A parameter file to copy and change. `hetpr locate --help` lists every setting.
# The node takes it as params_file:=FILE, and the command as --settings FILE.
/**/recognizer:
  ros__parameters:
    method: bev_search
    aggregate: 0  # 20 frames for a Livox, 1 otherwise
    max_range: 100.0
    voxel: 0.2
    verification:
      candidates: 5
