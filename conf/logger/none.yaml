# No logger, and no W&B run.
{}
