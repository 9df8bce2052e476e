"""Put this folder first on Python's path, and `import mlperf_loadgen` gives npubench's drop-in."""
