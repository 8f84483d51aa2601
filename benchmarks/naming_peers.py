"""Identification with OpenCV's own YuNet and SFace, or with dlib, in a process for each core.

python -m benchmarks.naming_peers opencv|dlib MODEL_FILE IMAGE...

Like facelab, both embed every face in an image. The face nearest the center gives the image its name.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

LFW_CENTER, LFW_FACE_EDGES = 125, (70, 70, 180, 180)


def create_opencv_embedder(detector_path, network_path):
    import cv2

    cv2.setNumThreads(1)
    detector = cv2.FaceDetectorYN.create(detector_path, "", (2 * LFW_CENTER,) * 2, score_threshold=0.8)
    network = cv2.FaceRecognizerSF.create(network_path, "")

    def embed_faces(path):
        image = cv2.imread(path)
        rows = detector.detect(image)[1]
        if rows is None:
            return [np.ones(128, np.float32)]
        rows = sorted(rows, key=lambda row: abs(row[0] + row[2] / 2 - LFW_CENTER))
        return [network.feature(network.alignCrop(image, row))[0].copy() for row in rows]

    return embed_faces


def create_dlib_embedder():
    import dlib

    directory = Path(find_spec("face_recognition_models").origin).parent / "models"
    detect_faces = dlib.get_frontal_face_detector()
    predict_landmarks = dlib.shape_predictor(str(directory / "shape_predictor_5_face_landmarks.dat"))
    network = dlib.face_recognition_model_v1(str(directory / "dlib_face_recognition_resnet_model_v1.dat"))

    def embed_faces(path):
        image = dlib.load_rgb_image(path)
        boxes = sorted(detect_faces(image), key=lambda box: abs(box.center().x - LFW_CENTER))
        boxes = boxes or [dlib.rectangle(*LFW_FACE_EDGES)]
        return [
            np.array(network.compute_face_descriptor(image, predict_landmarks(image, box))) for box in boxes
        ]

    return embed_faces


def embed_primary_faces(peer_name, model_paths, image_paths):
    embed_faces = {"opencv": create_opencv_embedder, "dlib": create_dlib_embedder}[peer_name](*model_paths)
    embeddings = np.array([embed_faces(str(path))[0] for path in image_paths])
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def write_opencv_network(path):
    """Write SFace with plain float weights, like its maker's main file. OpenCV 5.1 cannot run the other."""
    import onnx
    from onnx.reference import ReferenceEvaluator

    from facelab.features.onnx_inputs import remove_weights_from_inputs
    from facelab.storage.pretrained import SFACE

    model = onnx.load(SFACE.get_path())
    remove_weights_from_inputs(model)
    graph = model.graph
    weight_names = [node.input[1] for node in graph.node if node.op_type == "Conv"]
    weight_names += next(node.input[1:] for node in graph.node if node.op_type == "Gemm")
    weights = ReferenceEvaluator(model).run(weight_names, {"data": np.zeros((1, 3, 112, 112), np.float32)})
    nodes = [node for node in graph.node if node.op_type not in ("DequantizeLinear", "Reshape")]
    used_names = {name for node in nodes for name in node.input}
    tensors = [tensor for tensor in graph.initializer if tensor.name in used_names]
    tensors += map(onnx.numpy_helper.from_array, weights, weight_names, strict=True)
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, tensors))
    onnx.save(model, path)


def enroll(peer_name, gallery_directory, model_file):
    model_paths = []
    if peer_name == "opencv":
        from facelab.storage.pretrained import YUNET

        model_paths = [str(YUNET.get_path()), str(model_file.with_name("sface.onnx"))]
        write_opencv_network(model_paths[1])
    directories = sorted(gallery_directory.iterdir())
    templates = [
        embed_primary_faces(peer_name, model_paths, path.iterdir()).mean(axis=0) for path in directories
    ]
    np.savez(model_file, names=[path.name for path in directories], templates=templates, models=model_paths)


def predict(peer_name, model_file, *image_paths):
    model, core_count = np.load(model_file), os.process_cpu_count()
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(core_count, multiprocessing.get_context("spawn")) as pool:
        tasks = [
            pool.submit(embed_primary_faces, peer_name, model["models"].tolist(), paths)
            for paths in np.array_split(image_paths, core_count)
        ]
        embeddings = np.concatenate([task.result() for task in tasks])
    distances = np.linalg.norm(embeddings[:, None] - model["templates"], axis=2)
    for path, name in zip(image_paths, model["names"][distances.argmin(axis=1)], strict=True):
        print(f"{path}\t{name}")


if __name__ == "__main__":
    predict(*sys.argv[1:])
