"""The host machine: compiles models for a device, through a cache. See docs/compile.md."""
