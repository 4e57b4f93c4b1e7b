"""Benchmarks of mdpserve, alone and beside other solvers."""
