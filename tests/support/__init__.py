"""Throwaway servers and a driver for the outdex binary, shared by the tests and the benchmarks."""
