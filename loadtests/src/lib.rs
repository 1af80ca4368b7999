//! The benchmarks behind berth bench.
