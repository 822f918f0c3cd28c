"""The host's side of a sandbox: start it, wall it in, talk to it and stop it. Nothing here knows of Django."""
