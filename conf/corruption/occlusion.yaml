kind: occlusion
