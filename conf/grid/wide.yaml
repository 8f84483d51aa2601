C: [0.01, 0.1, 1, 10, 100, 1000]
kernel: [linear, rbf, poly]
gamma: [scale, auto, 0.0001, 0.001, 0.01, 0.1]
