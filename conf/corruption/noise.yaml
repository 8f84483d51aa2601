kind: noise
