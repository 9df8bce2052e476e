"""Analyses of where a run spent its time."""
