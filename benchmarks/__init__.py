"""Speed and memory targets, each beside a peer or a floor that is measured in the same run."""
