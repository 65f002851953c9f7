"""Run as `python -m benchmarks` from the repository, whose tests/support sets projects and servers up."""
