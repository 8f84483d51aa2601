_target_: facelab.data.sources.bundled.ORL
min_faces: 2
public: true
