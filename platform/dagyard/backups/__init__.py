"""`dagyard admin backup` and `restore`."""
