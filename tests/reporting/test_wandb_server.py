"""W&B's modes, with a mock server on loopback."""

import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import build_script_command, get_data_overrides, write_identities

pytestmark = pytest.mark.processes

API_KEY = "0" * 40
RUN_FIELDS = {
    "id": "1",
    "name": "run",
    "displayName": "run",
    "project": {"name": "facelab", "entity": {"name": "me"}},
}


class MockWandbHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        self.server.received.append(body)
        content = json.dumps(
            {"data": self.build_response(json.loads(body)) if self.path == "/graphql" else {}}
        ).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def build_response(self, request):
        upload_url = f"http://127.0.0.1:{self.server.server_port}/upload"
        files = [
            {"name": name, "uploadUrl": upload_url}
            for name in (request.get("variables") or {}).get("files", [])
        ]
        responses = {
            "Viewer": {"viewer": {"id": "1", "entity": "me", "username": "me", "teams": {"edges": []}}},
            "ArtifactType": {"project": None},
            "UpsertBucket": {"upsertBucket": {"bucket": RUN_FIELDS, "inserted": True}},
            "CreateRunFiles": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}},
            "CreateArtifact": {
                "createArtifact": {"artifact": {"id": "1", "state": "COMMITTED", "artifactSequence": {}}}
            },
        }
        return responses.get(request["query"].split()[1].split("(")[0], {})

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockWandbHandler) as http:
        http.received, http.status = [], 200
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


@pytest.fixture
def run_command(server, tmp_path):
    """Return a function that runs a command with W&B settings that point to `server`."""
    (tmp_path / "config").mkdir()
    (tmp_path / "config/settings").write_text(
        f"[default]\nbase_url = http://127.0.0.1:{server.server_port}\n"
    )
    write_identities(tmp_path / "private directory", ["Zebedee", "Quillon"])
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB")} | {
        "WANDB_CONFIG_DIR": str(tmp_path / "config"),
        "WANDB_CACHE_DIR": str(tmp_path / "wandb cache"),
        "WANDB_ERROR_REPORTING": "false",
        "NETRC": str(tmp_path / "netrc"),
    }

    def run_with_settings(*command):
        options = {"cwd": tmp_path, "env": environment, "stdin": subprocess.DEVNULL, "timeout": 200}
        return subprocess.run(command, capture_output=True, text=True, check=True, **options)

    return run_with_settings


def log_in(server, tmp_path):
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1:{server.server_port} login user password {API_KEY}")


def build_evaluate_command(*overrides):
    return build_script_command(
        "evaluate",
        *overrides,
        *get_data_overrides("private directory"),
        "tune=false",
        "extractor=pca",
        "hydra.run.dir=out",
        "hydra.sweep.dir=out",
    )


def test_logged_in_run_sends_metrics_and_nothing_private(run_command, server, tmp_path):
    log_in(server, tmp_path)
    run_command(*build_evaluate_command("export=Exported"))
    sent = b"".join(server.received)
    assert b"balanced_accuracy" in sent and not any(tmp_path.glob("out/wandb/offline-run-*"))
    assert not [
        word for word in ("Zebedee", "private directory", "Exported", str(tmp_path)) if word.encode() in sent
    ]


@pytest.mark.parametrize(("choice", "run_count"), [("offline", 1), ("disabled", 0), ("logged out", 1)])
def test_wandb_user_settings_prevent_uploads(run_command, server, tmp_path, choice, run_count):
    if choice != "logged out":
        log_in(server, tmp_path)
        run_command(sys.executable, "-m", "wandb", choice)
    run_command(*build_evaluate_command())
    assert not server.received and len(list(tmp_path.glob("out/wandb/*run-*-*"))) == run_count


def test_rejecting_server_gives_one_warning_and_offline_runs(run_command, server, tmp_path):
    log_in(server, tmp_path)
    server.status = 401
    assert run_command(*build_evaluate_command("-m", "seed=0,1")).stderr.count("cannot be reached") == 1
    assert len(list(tmp_path.glob("out/wandb/offline-run-*"))) == 3
