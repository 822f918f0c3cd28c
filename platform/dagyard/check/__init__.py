"""`dagyard check`: what a deployment of a folder would find, with no server."""
