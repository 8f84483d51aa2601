_target_: facelab.data.sources.lfw.LFW
min_faces: 70
public: true
