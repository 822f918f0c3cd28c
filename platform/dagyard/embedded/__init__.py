"""Everything on one machine, with no root and nothing installed beforehand: what `dagyard up` does."""
