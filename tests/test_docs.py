"""The manual's examples run, and its links lead somewhere. Docstrings run as doctests."""

import doctest
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/models.md", "docs/streamboost.md", "docs/fields.md", "docs/amounts.md"],
)
def test_python_examples_print_what_they_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```pycon\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, page, page, 0)
    result = doctest.DocTestRunner().run(examples)
    assert result.attempted
    assert not result.failed


def test_links_lead_to_files_and_the_readme_lists_every_page():
    links = {
        page: {
            (page.parent / target).resolve()
            for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
        }
        for page in (*PAGES, ROOT / "CHANGELOG.md")
    }
    assert not [target for targets in links.values() for target in targets if not target.exists()]
    assert links[PAGES[0]] >= {page.resolve() for page in PAGES[1:]}
