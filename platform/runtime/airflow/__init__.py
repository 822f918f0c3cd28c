"""Dagyard's own implementation of the language that Airflow DAGs are written in. It exists only inside a sandbox.

Modules are laid out under their Airflow 2 names. `airflow.aliases` serves the same objects under the names of the
other eras.
"""

import os
import site

from airflow import aliases, settings
from airflow.legacy import finder

__version__ = "2.11.2" if settings.DIALECT == 2 else "3.1.0"
__getattr__ = aliases.exports(__name__, ["models.dag", "models.xcom_arg", "assets", "exceptions"])

# Providers install into airflow/providers, beside a project's other packages.
__path__ += [folder for packages in site.getsitepackages() if os.path.isdir(folder := f"{packages}/airflow")]
aliases.install()
finder.install()
