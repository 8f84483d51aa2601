import bz2
import hashlib
import io
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from helpers import write_identities

from facelab import FacelabError
from facelab.data.sources import lfw
from facelab.storage.download import Download, HubFile
from facelab.storage.pretrained import DLIB, YUNET
from facelab.vision.alignment import Crop


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


class HubRequestHandler(SimpleHTTPRequestHandler):
    """Serves files as a model hub does, and truncates the next `server.failure_count` responses."""

    def end_headers(self):
        self.server.user_agents.append(self.headers["User-Agent"])
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{"b" * 64}"')
        super().end_headers()

    def copyfile(self, source, target):
        self.server.failure_count -= 1
        target.write(source.read(3 if self.server.failure_count >= 0 else -1))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    (tmp_path / "served").mkdir()
    monkeypatch.setattr("pooch.core.time.sleep", lambda _: None)
    with HTTPServer(("127.0.0.1", 0), partial(HubRequestHandler, directory=tmp_path / "served")) as server:
        server.directory, server.url = tmp_path / "served", f"http://127.0.0.1:{server.server_port}"
        server.failure_count, server.user_agents = 0, []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def served_lfw(server, tmp_path, monkeypatch, empty_data_directory):
    compressed = io.BytesIO()
    with tarfile.open(fileobj=compressed, mode="w:gz") as tar:
        tar.add(write_identities(tmp_path / "people"), "lfw_funneled")
    (server.directory / "lfw.tgz").write_bytes(compressed.getvalue())
    monkeypatch.setattr(
        lfw,
        "IMAGE_ARCHIVE",
        Download(f"{server.url}/lfw.tgz", "lfw.tgz", compute_sha256(compressed.getvalue())),
    )
    return server.directory / "lfw.tgz"


def test_lfw_is_downloaded_once(served_lfw):
    assert len(lfw.LFW(8).load(Crop("fixed"))) == 32
    served_lfw.unlink()
    assert len(lfw.LFW(8).load(Crop("fixed"))) == 32


@pytest.mark.parametrize("fault", ["truncated", "missing"])
def test_failed_download_leaves_no_file_and_names_alternatives(served_lfw, empty_data_directory, fault):
    if fault == "truncated":
        served_lfw.write_bytes(served_lfw.read_bytes()[:-1000])
    else:
        served_lfw.unlink()
    with pytest.raises(FacelabError, match=r"lfw_funneled, or do without it: data=orl"):
        lfw.LFW(8).load(Crop("fixed"))
    assert not [path for path in empty_data_directory.rglob("*") if path.is_file() and path.suffix != ".lock"]


def test_download_retries_truncated_transfer_and_rejects_wrong_checksum(
    server, empty_data_directory, monkeypatch
):
    compressed = bz2.compress(b"weights")
    model = replace(
        DLIB,
        source=replace(DLIB.source, sha256=compute_sha256(compressed)),
        sha256=compute_sha256(b"weights"),
    )
    monkeypatch.setenv("FACELAB_MIRROR", server.url)
    (server.directory / DLIB.source.name).write_bytes(bz2.compress(b"others"))
    with pytest.raises(FacelabError, match=r"wrong checksum.*v1\.dat; fit --extractor fusion needs no"):
        model.get_path()
    (server.directory / DLIB.source.name).write_bytes(compressed)
    server.failure_count = 3
    with pytest.raises(FacelabError, match="could not download"):
        model.get_path()
    assert not list(empty_data_directory.rglob("*.dat*[!k]"))
    server.failure_count = 2
    assert model.get_path().read_bytes() == b"weights"


def test_hub_file_is_fetched_at_its_revision_unless_offline(
    server, empty_data_directory, tmp_path, monkeypatch
):
    from huggingface_hub import constants

    served_path = server.directory / f"maker/model/resolve/{'a' * 40}/file"
    served_path.parent.mkdir(parents=True)
    model = replace(YUNET, source=HubFile("maker/model", "file", "a" * 40), sha256=compute_sha256(b"weights"))
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)  # too long for epoll
    served_path.write_bytes(b"others")
    with pytest.raises(FacelabError, match=r"wrong checksum.*save file from"):
        model.get_path()
    served_path.write_bytes(b"weights")
    with monkeypatch.context() as patch, pytest.raises(FacelabError, match="could not download"):
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        model.get_path()
    assert (
        model.get_path().read_bytes()
        == (empty_data_directory / "models" / YUNET.name).read_bytes()
        == b"weights"
    )


@pytest.mark.parametrize("read_only_directory", ["hub", "data"])
def test_model_download_needs_only_one_writable_directory(
    server, tmp_path, monkeypatch, empty_cache, read_only_directory
):
    from huggingface_hub import constants

    (tmp_path / read_only_directory).touch()  # not even root can create a directory below a file
    monkeypatch.setenv("FACELAB_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub/cache"))
    url_template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
    served_path = server.directory / f"maker/model/resolve/{'a' * 40}/file"
    served_path.parent.mkdir(parents=True)
    served_path.write_bytes(b"weights")

    model = replace(YUNET, source=HubFile("maker/model", "file", "a" * 40), sha256=compute_sha256(b"weights"))
    expected_directory = (empty_cache if read_only_directory == "data" else tmp_path / "data") / "models"
    assert list(model.get_path().parent.iterdir()) == [expected_directory / YUNET.name]
    assert model.get_path().read_bytes() == b"weights"
    assert not (tmp_path / "hub").is_dir()
    assert server.user_agents and not any("torch" in agent for agent in server.user_agents)
