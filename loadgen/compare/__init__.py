"""Did it get slower? docs/compare.md gives the method."""
