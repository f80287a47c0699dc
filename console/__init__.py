"""The `vade` command."""
