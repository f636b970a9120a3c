"""The `streamboost` command, one subcommand a file."""
