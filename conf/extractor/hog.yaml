_target_: facelab.features.HOG
orientations: 9
pixels_per_cell: [6, 6]
cells_per_block: [2, 2]
