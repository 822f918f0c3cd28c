"""Where things are, as a sandbox sees them."""

HOME = "/opt/airflow"
SOURCE = "/dagyard/source"
PROGRAMS = "/dagyard/programs"  # Dagyard's own, for ssh.
SECRET_FILES = "/dev/shm/secret-files"  # In memory. A secret file's path is a link to the same path under this.
DISK = (HOME, "/tmp", "/home", "/data")
ON_DISK = tuple(f"{folder}/" for folder in DISK)  # How a path there starts.
BUILT = "/data/built"  # Where a build leaves its environment.
