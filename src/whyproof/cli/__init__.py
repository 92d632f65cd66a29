"""The command line: arguments and terminal output."""
