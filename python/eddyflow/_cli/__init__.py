"""The `eddyflow` command."""
