"""Dagyard's rules, as pure code: no Django, no clock and no I/O. The server and the sandbox both import it."""
