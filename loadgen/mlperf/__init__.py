"""The Python API of MLCommons' LoadGen, on npubench's load generator."""
