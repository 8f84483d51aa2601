C: [1, 10]
kernel: [linear, rbf]
gamma: [scale]
