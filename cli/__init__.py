"""The command line: one module per subcommand. Only this layer prints or exits."""
