"""The sweep engine behind the command line and the Python API."""
