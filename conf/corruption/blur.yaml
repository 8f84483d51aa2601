kind: blur
