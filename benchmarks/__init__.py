"""Benchmarks of gmnbio, each run from the repository root as `python -m benchmarks.NAME`."""
