"""The simulated device: its chips, and what a graph costs on one."""
