"""What runs in a sandbox: the fork server, and the processes that it starts to parse files and run tasks."""
