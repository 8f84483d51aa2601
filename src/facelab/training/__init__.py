"""Shared training code: devices, the base LightningModule, the optimizer, callbacks and the Trainer."""
