import pkgutil
import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE_PATTERN = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE_PATTERN.search(page.read_text("utf-8"))
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_python_examples_run_and_produce_output(page, tmp_path, monkeypatch, capfd):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE_PATTERN.findall(page.read_text("utf-8")):
        exec(compile(example, str(page), "exec"), namespace)
    assert capfd.readouterr().out or any(tmp_path.iterdir())


def test_architecture_paper_steps_name_existing_functions():
    steps = (ROOT / "docs/architecture.md").read_text("utf-8").partition("## The papers")[2].partition("\n## ")[0]
    names = re.findall(r"`([\w.]+)`", steps)
    assert len(names) > 20
    assert all(callable(pkgutil.resolve_name(f"hdselect.{name}")) for name in names)
