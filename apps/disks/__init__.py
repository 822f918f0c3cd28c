"""A project's disk, for its pages and the API."""
