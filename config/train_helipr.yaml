# The training recipe of the HeLiPR benchmark:  hetpr train helipr --root /data/HeLiPR -o training
# Copy this file to change it. Apart from `sequences` and `sensors`, the values here are the defaults.
# root: /data/HeLiPR      # in place of --root; a relative path counts from this file

# Each line is a super sequence: drives whose poses share one frame, with all their sensors pooled.
sequences:
  - [DCC04, DCC05]
  - [KAIST04, KAIST05]
  - [Riverside04, Riverside05]
sensors: [Ouster, Velodyne, Avia, Aeva]

# Where a recording is, under the root. {sequence}, {sensor} and {sensor_lower} are filled in.
source: "{sequence}"      # a HeLiPR folder or a bag
topic: "{sensor}"         # the sensor of a HeLiPR folder, or a bag's topic; "" for the only one
truth: ground_truth       # a HeLiPR folder's own poses, a topic, or a file under the root

spacing: 1                # between clouds, m
held_out: 0.1             # share of each super sequence's first drive whose ground only validates
place_spacing: 5          # between held-out clouds, m
epochs: 50                # at most
anchors: 5000             # tuples in an epoch, one for each step
patience: 10              # stop after so many epochs without a better held-out recall
checkpoint_seconds: 300   # within an epoch; there is a checkpoint after each as well
seed: 0
quiet_start: false        # begin with the voxel branch turned down, which learns sooner
whiten: false             # fit a whitening of the descriptors when the run ends

tuples:
  positives: 2
  negatives: 9            # the benchmark's description gives both 8 and 9; one other negative is added
  hard: 0                 # how many of the negatives are drawn from the clouds that looked most alike
  positive_within: 7.5    # of the anchor, m
  negative_beyond: 20     # from the anchor and the positives, m

loss:
  margin: 0.5             # by which negatives must be further from the anchor than positives are
  other_margin: 0.3       # the same, from the other negative
  lazy: false             # count only the hardest negative, rather than the sum
  temperature: 0          # above 0, a contrastive loss replaces the quadruplet loss; it takes one positive
  local_weight: 1         # of the local consistency loss
  match_within: 0.1       # points this near each other correspond, m

augment:
  yaw: 0                  # turn each cloud by up to this either way, degrees
  shift: 0                # and move it by up to this along x and y, m

adam:
  learning_rate: 0.001
  decay_epochs: 10        # divide the rate by 10 after every so many epochs
  beta1: 0.8              # the described "momentum"; the benchmark's code leaves it at 0.9

inputs:                   # the weights carry these, so that maps and queries get the same
  voxel: 0.1              # the network's finest voxels, m
  points: 35000           # thin a cloud evenly until it has at most this many
  remove_ground: true
  intensity_limit: 1000   # intensity is clipped to this, and divided by it
  reach: 0                # drop points further than this horizontally, m; 0 keeps them all
  clearance: 0            # drop points this near the local ground, m; 0 takes the ground as one plane
  stretch: 1              # multiply heights by this, after thinning

outputs:                  # the weights carry these too
  pooling: max            # of the features' products over the points: max or mean
  headings: 1             # describe each place of a map turned this many ways

settings:                 # how frames become clouds: any of those in `hetpr locate --help`
  aggregate: 0            # 20 frames of the Avia, and 1 otherwise
  anchor: first
  voxel: 0.2
  max_range: 100
  level: never            # as the benchmark runs the method
