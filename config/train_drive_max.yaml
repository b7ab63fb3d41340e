# As `drive`, but with the published descriptor and quadruplet loss.
# Release 0.2.0 shipped it as `drive`, so it also continues that release's checkpoints:
#   hetpr train drive_max --source mapping_bag --poses /odometry -o training
# train_helipr.yaml explains each key, and has the values that are not set here.
held_out: 0               # every street of the map is trained on
epochs: 11
anchors: 250
checkpoint_seconds: 60
quiet_start: true

tuples:
  positives: 1
  negatives: 3
  hard: 2
  positive_within: 4      # a query is at most about this far from its nearest place
loss:
  local_weight: 0         # thinned clouds have few points that truly match
adam:
  learning_rate: 0.0003
  decay_epochs: 8
inputs:
  points: 1024
  voxel: 0.4

settings:                 # as `hetpr locate` and the node have them
  anchor: newest
  level: always
