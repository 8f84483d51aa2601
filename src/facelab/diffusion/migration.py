"""Migrations of generators from formats 1 and 2. The names here are frozen: they describe old files."""

import re

from facelab.storage.archive import Archive

_FORMAT_1_TRAINING_KEYS = (
    *("epochs", "batch_size", "min_steps_per_epoch", "learning_rate", "warmup", "context_dropout"),
    *("warp_chance", "size", "prior"),
)
_FORMAT_1_NETWORK_KEYS = ("features", "multipliers", "patch", "context_size")
_FORMAT_2_TARGETS = {
    "facelab.diffusion.schedules.LogNormal": "lognormal",
    "facelab.diffusion.schedules.Linear": "linear",
    "facelab.diffusion.schedules.Cosine": "cosine",
    "facelab.diffusion.preconditioning.Noise": "noise",
    "facelab.diffusion.preconditioning.Velocity": "velocity",
    "facelab.diffusion.gaussian.Gaussian": "gaussian",
    "facelab.diffusion.unet.ContextUNet": "context_unet",
}
_FORMAT_2_UNET_NAMES = {
    "identity": "label_embedding",
    "embed": "condition_mlp",
    "enter": "conv_in",
    "position": "position_map",
    "down": "down_blocks",
    "middle": "middle_block",
    "narrow": "channel_projections",
    "up": "up_blocks",
    "leave": "conv_out",
    "passthrough": "input_gate",
    "first": "in_layers",
    "second": "out_conv",
}


def migrate_archive(archive: Archive) -> Archive:
    """Return a generator of any format in the current format."""
    if archive.version == 1:
        archive = _convert_format_1_to_2(archive)
    return _convert_format_2_to_3(archive) if archive.version == 2 else archive


def _convert_format_1_to_2(archive: Archive) -> Archive:
    header = dict(archive.header)
    recipe, weights = header.pop("recipe"), archive.get_arrays("weights")
    linear = {"_target_": "facelab.diffusion.schedules.Linear", "betas": recipe["betas"]}
    schedule = linear if recipe["betas"] else {"_target_": "facelab.diffusion.schedules.Cosine"}
    network = {name: recipe[name] for name in _FORMAT_1_NETWORK_KEYS}
    header["config"] = {name: recipe[name] for name in _FORMAT_1_TRAINING_KEYS} | {
        "schedule": schedule | {"timesteps": recipe["timesteps"]},
        "preconditioning": {"_target_": f"facelab.diffusion.preconditioning.{recipe['target'].title()}"},
        "network": {"_target_": "facelab.diffusion.unet.ContextUNet"} | network,
        "muon_learning_rate": None,
        "decay": 1 - recipe["warmup"],
        "ema": recipe["average"],
        "balance": 0.0,
    }
    header["sampling"] = {"steps": 8, "autoguidance": 1.0} | header.get("sampling", {})
    header["crop"] = {"method": header["crop"], "size": header.pop("size")}
    # Format 1 has no early weights. With the network as its own guide, autoguidance has no effect.
    arrays = {
        f"weights/{role}.{name}": array for role in ("network", "guide") for name, array in weights.items()
    }
    return Archive(header, arrays | {"seen_thumbnails": archive.arrays["seen_thumbnails"]}, version=2)


def _convert_format_2_to_3(archive: Archive) -> Archive:
    config = dict(archive.header["config"])
    config["conditioning"] = "reference" if config.pop("prior") else "label"
    for role in ("schedule", "preconditioning", "network"):
        arguments = dict(config[role])
        target = arguments.pop("_target_")
        config[role] = {"component": _FORMAT_2_TARGETS.get(target, target)} | arguments
    is_context_unet = "weights/network.passthrough.weight" in archive.arrays  # or a user's subclass of it

    def rename_array(name: str) -> str:
        if is_context_unet and name.startswith(("weights/network.", "weights/guide.")):
            return re.sub(r"(?<=\.)\w+", lambda match: _FORMAT_2_UNET_NAMES.get(match[0], match[0]), name)
        return "weights/preconditioning.pixel_std" if name == "weights/preconditioning.spread" else name

    arrays = {rename_array(name): array for name, array in archive.arrays.items()}
    return Archive(archive.header | {"config": config}, arrays, version=3)
