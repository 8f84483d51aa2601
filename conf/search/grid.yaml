# Every point of the classifier's grid.
{}
