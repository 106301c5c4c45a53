"""A file for each command, or for two that share their options. A command returns its exit status."""
