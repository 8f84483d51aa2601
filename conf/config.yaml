# The config of train.py and evaluate.py: one file, so that both see the same split.
defaults:
  - _self_
  - data: lfw
  - corruption: none
  - diffusion: compact
  - augmentation: diffusion
  - extractor: hog
  - grid: rbf
  - classifier: svm
  - search: grid
  - trainer: default
  - callbacks: default
  - logger: wandb
  - experiment: null
  - optional adjustment: ${experiment}/${extractor}
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0

data:
  crop: auto # aligned, fixed, box or none; auto suits the data
  size: [64, 48]
  color: false
  test_size: 0.25
  stratify: true
  split_file: null # a CSV with the columns image and split
  shots: null # training images to keep for each identity
  groups_file: null # a CSV with the columns identity and group, for per-group metrics
  public: false # only public faces and names go to W&B unasked

corruption: # of the test images: none, blur, noise, jpeg, occlusion or low_resolution
  severity: 3 # from 1 to 5

augment: false
augmentation: # a method ignores the keys that it lacks, and null is its default
  amount: null # 2.0; images added for each training image
  min_per_person: null # 120; raises the total to this many for each identity
  balance: null # 0.5; 0 distributes them by the image counts, and 1 equally among identities
  weight: 1.0
  keep_real: true # false trains on the synthetic images alone
  strength: null # of the affine warps: 0.7, or 0 for folder
  filter: null # the identity filter: on for donors and for diffusion, except with a prior
  use: samples # diffusion: samples, redraw or borrow
  noise: null # 0.7; diffusion: the σ that use=redraw adds
  fraction: null # diffusion: the part of the added images that the generator makes
  base: null # geometric; diffusion: what makes the rest; or donors
  root: null # folder: another generator's images, in a directory for each identity
  crop: null # auto; folder: none takes each image as a face that is framed like the data's
generator: null # a checkpoint to use instead of the one that matches `diffusion`
ckpt_path: null # a Lightning checkpoint from which the generator resumes training
assess: true # measure the quality of a generator
measures: auto # the features of a generator's FD, KID, precision and recall: dlib, dinov2 or none

tune: true
cv:
  folds: 5
  stratify: true

strangers: null # lfw, or a directory of impostors
false_accept_rate: 0.01
recognizer: true # save one, where the classifier is svm, lssvm or gallery
reuse: true # reuse a finished job or generator that had the same config, data and code
export: null # a directory to write the split and the synthetic images to

auxiliary: lfw # other identities to pretrain on, or to train on for pairs: lfw, a directory, or null

wandb:
  project: facelab
  entity: null
  mode: auto # online if logged in; or offline, or disabled
  share_private: false
  name: null # of the run; in a sweep, the swept values follow it
  tags: []
  log_generator: true # upload it as an artifact, if its faces are public

hydra:
  job:
    name: facelab
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
    subdir: ${hydra.job.num}
  callbacks:
    plan:
      _target_: facelab.workflows.sweep.planning.SweepPlanner
  help:
    app_name: facelab
    header: "usage: facelab train|evaluate [-m] [key=value ...]\n"
