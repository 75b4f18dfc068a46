"""The benchmarks. Each module has a `run` that prepares what it needs in `.bench/`."""
