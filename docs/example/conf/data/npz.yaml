_target_: npz_faces.NpzFaces
path: ???
