kind: jpeg
