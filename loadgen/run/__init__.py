"""From a user's options to a run folder: what `npubench run` and `npubench.run` share."""
