"""What the commands do, from their arguments to their output files."""
