"""The files of other benchmarks, as problems in KernelBench's format."""
