"""The command line: arguments and data files."""
