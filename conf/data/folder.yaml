_target_: facelab.data.sources.directory.DirectorySource
root: ???
min_faces: 2
