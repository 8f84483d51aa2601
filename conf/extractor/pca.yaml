_target_: facelab.features.Eigenfaces
n_components: 150 # or a fraction of the variance, such as 0.95
whiten: true
