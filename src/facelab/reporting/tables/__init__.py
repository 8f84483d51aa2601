"""The tables of jobs, generators and sweeps."""
