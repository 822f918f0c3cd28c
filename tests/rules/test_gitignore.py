"""Git itself is the oracle."""

import random
import subprocess

from apps.deployments import folders

PIECES = ["a", "b", "c.py", "*", "*.py", "**", "?", "[ab]", "[^a]", "[z-a]", "a*", "\\a", "x\\", ""]
NAMES = ["a", "b", "c.py"]


def test_a_folder_keeps_just_what_git_would(tmp_path):
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    for path in [
        "c.py",
        *(f"{top}/{rest}" for top in "ab" for rest in ("b", "c.py", *(f"a/{name}" for name in NAMES))),
    ]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    generator = random.Random(1)

    def line():
        body = "/".join(generator.choices(PIECES, k=generator.choice([1, 1, 2, 3])))
        return (
            generator.choice(["", "", "!"])
            + generator.choice(["", "", "/"])
            + body
            + generator.choice(["", "", "/", " "])
        )

    written = ["*\n!*/\n!*.py", "a/**\n!a/c.py", "a/**\n!a/a/\n!a/a/**"]
    for rules in written + ["\n".join(line() for _ in range(3)) for _ in range(300)]:
        (tmp_path / ".gitignore").write_text(rules)
        (tmp_path / "b/.gitignore").write_text(inner := line())
        listing = ["git", "-c", "core.excludesFile=/dev/null", "ls-files", "--others", "--exclude-standard"]
        kept = subprocess.run(listing, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()
        assert {entry.name for entry in folders.entries(tmp_path) if entry.kind == "file"} == set(kept), (rules, inner)
