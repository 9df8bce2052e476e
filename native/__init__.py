"""The C core and its only bindings: a folder per concept, each with its C sources and their Python face."""
