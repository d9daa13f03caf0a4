"""Made-up stores, for `selftest`, the tests and the benchmark."""
