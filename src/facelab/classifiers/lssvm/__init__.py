"""The least-squares SVM: kernel ridge regression onto one-hot targets."""
