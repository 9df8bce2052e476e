"""One timeline from runs and from other tools' traces."""
