_target_: facelab.features.ONNX
path: ???
size: null # the graph's, or else 112
mean: null # the network gets (pixel - mean) / scale; each is one number or three
scale: null # null for both: 127.5, unless the graph normalizes its own input
channels: rgb
mirror: true
