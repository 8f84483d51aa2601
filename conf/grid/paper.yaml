C: [0.1, 1, 10, 100]
kernel: [linear, rbf, poly]
gamma: [scale, auto]
