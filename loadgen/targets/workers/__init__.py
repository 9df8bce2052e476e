"""Other processes, on this host or on a Ray cluster, that do part of one test."""
