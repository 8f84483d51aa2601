"""The base class of embedders and matchers."""

from typing import ClassVar

from sklearn.base import BaseEstimator


class Estimator(BaseEstimator):
    """A scikit-learn estimator that validates its parameters and can be stored in a recognizer."""

    stored_attributes: ClassVar[tuple[str, ...]] = ()  # the fitted attributes that a recognizer holds

    def check_params(self) -> None:
        """Raise a `FacelabError` if a parameter is invalid. It needs no data, so it can run before a job."""
