"""MLPerf-style tests: their settings, running them, and their results."""
