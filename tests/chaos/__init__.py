"""Random faults against a running installation. See `tests/chaos/run.sh --help`."""
