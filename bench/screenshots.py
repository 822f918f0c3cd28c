"""Saves a picture of every page, at two widths and in both themes: python bench/screenshots.py FOLDER"""

from __future__ import annotations

import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from browsing import DESKTOP, PHONE, chromium, tab
from showcase import EMPTY_PAGES, FULL_PAGES, OTHER_PAGES, showcase
from support import Project, Server

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server, chromium() as browser:
        server.client().post(f"{server.url}/api/orgs/acme/projects", json={"slug": "shop", "airflow_version": "2"})
        projects = {
            "full": (showcase(Project(server, "acme", "shop")).page, FULL_PAGES),
            "empty": (server.project().page, EMPTY_PAGES),
            "other": (server.url, [*OTHER_PAGES, "accounts/2fa/", "accounts/sessions/"]),
        }
        for size, scheme in ((size, scheme) for size in (DESKTOP, PHONE) for scheme in ("light", "dark")):
            with tab(browser, server.visitor(), viewport=size, color_scheme=scheme) as page:
                for kind, (start, paths) in projects.items():
                    for path in paths:
                        page.goto(f"{start}/{path}" if path else start)
                        name = re.sub(r"\W+", "-", path) or "home"
                        page.screenshot(path=Path(sys.argv[1], f"{kind}-{size['width']}-{scheme}", f"{name}.png"))
