_target_: facelab.data.sources.bundled.FaceNonface
size: [25, 25]
public: true
