# Arguments of lightning.Trainer. null is Lightning's default; add any other with +trainer.NAME=VALUE.
accelerator: auto # a GPU if torch can run on it
devices: 1
precision: auto # bf16-mixed where the hardware has it, else 32-true
num_nodes: null
strategy: null # ddp_spawn for several devices

max_epochs: null # diffusion.epochs
max_steps: null
max_time: null
fast_dev_run: null
limit_train_batches: null
limit_val_batches: null
check_val_every_n_epoch: null

accumulate_grad_batches: null
gradient_clip_val: null
gradient_clip_algorithm: null

log_every_n_steps: null
enable_checkpointing: null
enable_progress_bar: null
deterministic: null
detect_anomaly: null
profiler: null
