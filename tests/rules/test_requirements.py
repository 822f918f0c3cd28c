"""Reading requirements and finding imports, which need no server."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.environments import imports, requirements, tables
from apps.environments.recipe import Choices, survey
from dagyard.errors import InvalidError
from dagyard_core import removed_names

NAMES = st.from_regex(r"[a-z][a-z0-9]{2,8}_x", fullmatch=True)
LINES = st.builds(
    "{}{}{}".format,
    NAMES,
    st.sampled_from(["", "[a,b]"]),
    st.sampled_from(["", "==1.2", ">=1, <3", " ; python_version < '4'"]),
)


def surveyed(folder, files, dialect=3):
    for name, text in {"dags/dag.py": "", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return survey(folder, "digest", "dags", dialect, Choices())


@given(
    st.lists(
        st.tuples(
            LINES,
            st.sampled_from(["", "  ", " # é", "\t#x", " \\\n  --hash=sha256:00"]),
            st.sampled_from(["", "\n", "# note \\\n"]),
        ),
        min_size=1,
    ),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
)
def test_however_a_file_is_saved_it_asks_for_the_same(tmp_path_factory, entries, line_end, encoding):
    path = tmp_path_factory.getbasetemp() / "requirements.txt"
    path.write_bytes(
        "".join(f"{before}{line}{after}\n" for line, after, before in entries).replace("\n", line_end).encode(encoding)
    )
    assert requirements.read(path.parent, path).wanted == [line for line, _, _ in entries]


@given(st.text())
def test_any_text_is_read_or_refused_with_a_reason(tmp_path_factory, text):
    for name in ("requirements.txt", "pyproject.toml", "airflow.cfg"):
        try:
            surveyed(tmp_path_factory.mktemp("any"), {name: text.encode(errors="replace").decode()})
        except InvalidError as error:
            assert str(error)  # noqa: PT017


@given(
    st.lists(
        st.tuples(
            st.lists(NAMES, min_size=1, max_size=3),
            st.lists(NAMES, max_size=3),
            st.sampled_from(["{}", "({},)", "(  # a, b\n {}\n)", "\\\n {}"]),
        )
    )
)
def test_imports_are_found_as_python_finds_them(statements):
    text = "def f():\n    pass\n"
    for path, names, layout in statements:
        listed = layout.format(", ".join(f"{name} as y" for name in names))
        text += (
            f"    from {'.'.join(path)} import {listed}  # import z\n"
            if names
            else f"    import {'.'.join(path)} as y, os\n"
        )
    nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Import | ast.ImportFrom)]
    expected = [
        (node.module, each.name) if isinstance(node, ast.ImportFrom) else (each.name, "")
        for node in nodes
        for each in node.names
    ]
    assert list(imports.imported(text)) == expected


@pytest.mark.parametrize(("rule", "expected"), [
    ('"^1.2.3"', "a>=1.2.3,<2"), ('"^0.2"', "a>=0.2,<0.3"), ('"~1.2.3"', "a>=1.2.3,<1.3"), ('"1.2"', "a==1.2"), ('"*"', "a"),
    ('">=1,<2"', "a>=1,<2"), ('{version = "^2", extras = ["x"]}', "a[x]>=2,<3"),
])  # fmt: skip
def test_poetrys_rules(tmp_path, rule, expected):
    assert surveyed(
        tmp_path, {"pyproject.toml": f"[tool.poetry.dependencies]\npython = '^3.9'\na = {rule}"}
    ).recipe.wanted == (expected,)


def test_a_lock_file_constrains_a_pyproject(tmp_path):
    found = surveyed(
        tmp_path,
        {"pyproject.toml": "[project]\ndependencies = ['a']", "uv.lock": "[[package]]\nname = 'a'\nversion = '1.0'"},
    )
    assert (found.recipe.wanted, found.recipe.constraints) == (("a",), ("a==1.0",))


@pytest.mark.parametrize("line", ["-r ../outside.txt", "-r /etc/passwd", "-r requirements.txt"])
def test_an_include_cannot_leave_the_project_or_loop(tmp_path, line):
    (tmp_path / "outside.txt").write_text("a")
    with pytest.raises(InvalidError):
        surveyed(tmp_path / "project", {"requirements.txt": line})


def test_airflow_alone_needs_no_build_and_its_extras_are_providers(tmp_path):
    assert surveyed(
        tmp_path, {"requirements.txt": "Apache_Airflow[celery]==2.5.1\n-c https://x.example/c.txt"}
    ).recipe.is_empty
    found = surveyed(tmp_path, {"requirements.txt": "apache-airflow[cncf.kubernetes,S3]\njinja2==2.10"})
    assert {tables.PROVIDER + "cncf-kubernetes", tables.PROVIDER + "amazon", "jinja2>=3"} <= set(found.recipe.wanted)


def test_a_name_that_is_gone_gets_its_last_release_unless_it_is_adapted(tmp_path):
    source = "from airflow.contrib.operators.bigquery_operator import BigQueryOperator\nfrom airflow.operators import PostgresOperator"
    found = surveyed(tmp_path, {"dags/dag.py": source})
    assert found.recipe.preferences == ((tables.PROVIDER + "google==10.*",), ())
    assert tables.PROVIDER + "postgres" in found.added


def test_every_old_name_leads_somewhere():
    for module, names in removed_names.table().items():
        for name in names:
            assert removed_names.fate(module, name).module.startswith("providers.")
