_target_: facelab.features.LBP
n_points: 8
radius: 2
pixels_per_cell: [8, 8]
method: nri_uniform
