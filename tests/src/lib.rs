//! Black-box tests, the simulator and the benchmark.
