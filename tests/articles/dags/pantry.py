import json
from pathlib import Path

RESOURCES = Path("resources")


def scrape(**_):
    RESOURCES.mkdir(exist_ok=True)
    (RESOURCES / "raw.txt").write_text("kenya\nsumatra\n")


def tidy(**_):
    (RESOURCES / "coffees.json").write_text(json.dumps({"coffees": (RESOURCES / "raw.txt").read_text().split()}))
