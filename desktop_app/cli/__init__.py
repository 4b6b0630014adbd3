"""The ``shelfcast`` command. Its subcommands call the same services as the window."""
