"""The --markdown and --html reports: each command builds a Document, and two renderers write it."""
