# Training on one's own mapping drive, in a few minutes on one CPU core:
#   hetpr train drive --source mapping_bag --poses /odometry -o training
# train_helipr.yaml explains each key, and has the values that are not set here.
held_out: 0               # every street of the map is trained on
epochs: 4
anchors: 25
checkpoint_seconds: 60
quiet_start: true
whiten: true

tuples:
  positives: 1
  negatives: 2
  hard: 2
  positive_within: 4      # a query is at most about this far from its nearest place
loss:
  temperature: 0.02
  local_weight: 0         # thinned clouds have few points that truly match
augment:
  yaw: 10
  shift: 1
adam:
  learning_rate: 0.0003
  decay_epochs: 3
inputs:
  points: 1024
  voxel: 0.4
  reach: 50
  clearance: 0.4
  stretch: 4
outputs:
  pooling: mean
  headings: 12

settings:                 # as `hetpr locate` and the node have them
  anchor: newest
  level: always
