"""Lightning's W&B logger, writing to the run of a job under facelab's privacy rules."""

from typing import Any

from lightning.pytorch.loggers import WandbLogger


class JobWandbLogger(WandbLogger):
    """Log to the open run `experiment`. Images are dropped unless `shares_faces` is true."""

    def __init__(self, experiment: Any, shares_faces: bool, **arguments: Any) -> None:
        super().__init__(experiment=experiment, **arguments)
        self.shares_faces = shares_faces

    def log_hyperparams(self, params: Any) -> None:
        """Do nothing: the run has the job's config already, without its paths."""

    def log_image(self, *args: Any, **kwargs: Any) -> None:
        if self.shares_faces:
            super().log_image(*args, **kwargs)
