"""The `shortcut` command: the only code that prints."""
