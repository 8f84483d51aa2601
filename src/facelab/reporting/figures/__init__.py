"""The figures of jobs, generators and sweeps."""
