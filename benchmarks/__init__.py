"""facelab beside its peers. Run `make bench`, or `python -m benchmarks hog lbp` for some rows."""
