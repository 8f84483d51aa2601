"""An extractor: the lowest spatial frequencies of each face."""

import numpy as np
from scipy.fft import dctn

from facelab.features.base import Descriptor, as_images


class DCT(Descriptor):
    def __init__(self, frequencies: int = 10) -> None:
        self.frequencies = frequencies

    def transform(self, X: np.ndarray) -> np.ndarray:
        spectra = dctn(as_images(X) / 255, axes=(1, 2), norm="ortho")
        return spectra[:, : self.frequencies, : self.frequencies].reshape(len(X), -1)
