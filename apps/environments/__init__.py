"""A project's Python, packages, programs and environment variables."""
