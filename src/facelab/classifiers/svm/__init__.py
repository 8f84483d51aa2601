"""A support vector machine with the solutions of libsvm, solved on a shared Gram matrix."""
