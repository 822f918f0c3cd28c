import json

import pytest

from support import ROOT, files_in

REPORT = [[247, "living", 29], [247, "rooms", 9], [300, "living", 31], [300, "rooms", 11]]


@pytest.fixture(scope="module")
def homes(server):
    requirements = {"requirements.txt": "astro-sdk-python[postgres,snowflake]\nfakesnow\n"}
    return server.project().deploy(files_in(ROOT / "tests/systems/homes") | requirements)


@pytest.mark.parametrize("system", ["postgres", "snowflake"])
def test_the_homes_pipeline(homes, postgres, system):
    homes.request("DELETE", "/connections/homes")
    if system == "postgres":
        homes.connect("homes", "postgres", **postgres | {"schema": "other"})
    else:
        homes.setenv(FAKE_SNOWFLAKE="1")
        homes.connect(
            "homes",
            "snowflake",
            login="u",
            password="p",
            schema="PUBLIC",
            extra=json.dumps({"account": "a", "database": "DB"}),
        )
    assert homes.run("homes").succeeded().xcom("report") == REPORT
    # cleanup() has dropped the table with no name, and drop_table the combined one.
    assert homes.run("tables").succeeded().xcom("names") == [
        "expensive_homes_long",
        "homes",
        "homes_data_long",
        "homes_reporting",
    ]
