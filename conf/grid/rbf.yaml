# For histogram features, gamma=auto gives an almost linear kernel, which needs a large C.
C: [10, 100, 1000]
kernel: [rbf]
gamma: [distance, auto]
