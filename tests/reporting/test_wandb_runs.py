"""The content of offline W&B runs."""

import json
import subprocess

import pytest
from helpers import (
    TINY_OVERRIDES,
    build_script_command,
    get_data_overrides,
    read_result,
    read_wandb_records,
    write_identities,
)


def read_runs(directory):
    runs = []
    for run in sorted(directory.glob("wandb/offline-run-*")):
        records = read_wandb_records(run)
        (start,) = [record.run for record in records if record.HasField("run")]
        (end,) = [record.exit for record in records if record.HasField("exit")]
        logged = {
            item.key or item.nested_key[0]: item.value_json
            for record in records
            for item in record.history.item
        }
        config = {item.key: json.loads(item.value_json) for item in start.config.update}
        runs.append({"run": start, "code": end.exit_code, "logged": logged, "config": config})
    return runs


@pytest.mark.processes
def test_each_job_is_one_run_and_failures_are_marked(tmp_path):
    sweep = [
        "-m",
        "data=orl",
        "tune=false",
        "diffusion.validation_fraction=0.1",
        *TINY_OVERRIDES,
        "augment=true",
        "data.shots=5,1",
        "hydra.sweep.dir=out",
    ]
    process = subprocess.run(
        build_script_command("evaluate", *sweep),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert process.returncode == 1 and "wandb sync out/wandb/offline-run-*" in process.stderr
    runs_by_name = {entry["run"].display_name: entry for entry in read_runs(tmp_path / "out")}
    assert {name: entry["code"] for name, entry in runs_by_name.items()} == {
        "data.shots=5": 0,
        "data.shots=1": 1,
        "summary": 0,
    }
    assert len({entry["run"].run_group for entry in runs_by_name.values()}) == 1
    successful_run = runs_by_name["data.shots=5"]
    assert successful_run["config"]["data"]["shots"] == 5
    assert float(successful_run["logged"]["accuracy"]) == read_result(tmp_path / "out/0")["accuracy"]
    assert {"people", "metrics", "roc_table", "confusion_table", "gallery"} <= successful_run["logged"].keys()
    assert "results" in runs_by_name["summary"]["logged"]


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.figures
def test_private_images_names_and_paths_are_sent_only_on_request(facelab, tmp_path, shared):
    directory = write_identities(tmp_path / "private directory", ["Zebedee", "Quillon", "Xanthe"])
    common = [
        *get_data_overrides(directory),
        *TINY_OVERRIDES,
        "wandb.mode=offline",
        f"wandb.share_private={shared}",
    ]
    facelab("train", *common, "hydra.run.dir=out/train")
    facelab(
        "evaluate",
        "-m",
        *common,
        "augment=true",
        f'data.root="{directory}","{directory}/"',
        "hydra.sweep.dir=out/sweep",
    )
    files = [
        path
        for path in tmp_path.glob("out/*/wandb/offline-run-*/**/*")
        if path.is_file() and not path.name.endswith("core.log")
    ]
    content = b"".join(path.read_bytes() for path in files)
    assert [word in content for word in (b"Zebedee", b"private directory", b"\x89PNG")] == [shared] * 3
    assert "train/epoch_loss" in read_runs(tmp_path / "out/train")[0]["logged"]


@pytest.mark.figures
def test_run_holds_no_local_path(facelab, image_directory, tmp_path):
    facelab(
        "evaluate", *get_data_overrides("photos"), "tune=false", "wandb.mode=offline", "hydra.run.dir=out"
    )
    (run,) = tmp_path.glob("out/wandb/offline-run-*")
    assert str(tmp_path) not in str(read_wandb_records(run)) and any(run.glob("files/media/table/people*"))
    assert read_runs(tmp_path / "out")[0]["config"]["data"]["root"] == "(private)"
