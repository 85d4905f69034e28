"""The benchmark. Start it with run.sh; docs/performance.md describes the method."""
