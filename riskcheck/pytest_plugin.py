"""`pytest --riskcheck suites/` makes each gate a test."""
