"""Embedders that run a pretrained face network on onnxruntime."""

from typing import Any, ClassVar

import numpy as np

from facelab.console import track_progress
from facelab.errors import require_choice
from facelab.features.base import Descriptor, as_images, normalize_rows
from facelab.features.embedding_memo import compute_shared_embeddings
from facelab.parallel import map_in_threads
from facelab.storage.pretrained import InputSpec
from facelab.vision.geometry import resize_images

_FACES_PER_TASK = 8


class FaceNetwork(Descriptor):
    """Maps uint8 RGB faces (N, H, W, 3) to float32 unit embeddings (N, D).

    With `mirror`, the raw outputs of each face and of its horizontal flip are averaged first.
    """

    compares_by_cosine = True
    is_face_network = True
    view: ClassVar[dict[str, Any]] = {"method": "aligned", "color": True}
    batch_size: ClassVar[int] = 1  # which every exported network accepts
    mirror: bool

    @property
    def input_spec(self) -> InputSpec:
        raise NotImplementedError

    @property
    def embedding_size(self) -> int:
        return self.run_network(np.zeros((1, 8, 8, 3), np.uint8)).size

    def get_session(self) -> Any:
        """Return the network's `onnxruntime.InferenceSession`."""
        raise NotImplementedError

    def check_params(self) -> None:
        require_choice("extractor.mirror", self.mirror, (True, False))

    def check_ready(self) -> None:
        self.check_params()
        self.get_session()

    def transform(self, X: Any) -> np.ndarray:
        return normalize_rows(compute_shared_embeddings(self, as_images(X, color=True)))

    def compute_raw_embeddings(self, images: np.ndarray) -> np.ndarray:
        """Return the embeddings (N, D) before they are scaled to unit length."""
        if not len(images):
            return np.zeros((0, self.embedding_size), np.float32)
        if len(images) < 2 * _FACES_PER_TASK:
            return self._average_outputs(images)
        tasks = np.array_split(images, len(images) // _FACES_PER_TASK)
        outputs = map_in_threads(self._average_outputs, tasks)
        return np.concatenate(list(track_progress(outputs, "Embedding faces", total=len(tasks))))

    def normalize_faces(self, faces: np.ndarray) -> np.ndarray:
        """Return the network's float32 input (N, 3, H, W) for uint8 RGB `faces` of any size."""
        input_spec = self.input_spec
        planes = resize_images(faces, input_spec.size or faces.shape[1:3]).transpose(0, 3, 1, 2)
        values = (planes[:, ::-1] if input_spec.channels == "bgr" else planes).astype(np.float32, order="C")
        values -= np.array(input_spec.mean, np.float32).reshape(-1, 1, 1)
        values /= np.array(input_spec.scale, np.float32).reshape(-1, 1, 1)
        return values

    def run_network(self, faces: np.ndarray) -> np.ndarray:
        """Return the network's output (N, D) for one batch of uint8 RGB `faces` (N, H, W, 3)."""
        session = self.get_session()
        outputs = session.run(None, {session.get_inputs()[0].name: self.normalize_faces(faces)})
        return outputs[0].reshape(len(faces), -1)

    def _average_outputs(self, images: np.ndarray) -> np.ndarray:
        faces = np.concatenate([images, images[:, :, ::-1]]) if self.mirror else images
        starts = range(0, len(faces), self.batch_size)
        outputs = np.concatenate(
            [self.run_network(faces[start : start + self.batch_size]) for start in starts]
        )
        return outputs.reshape(1 + self.mirror, len(images), -1).mean(axis=0)
