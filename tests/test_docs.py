"""The manual's examples run, and its links lead somewhere. Docstrings run as doctests."""

import doctest
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
README = ROOT / "README.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = {
    page: page.read_text(encoding="utf-8") for page in (README, ROOT / "CHANGELOG.md", *MANUAL)
}


def examples(text: str) -> list[str]:
    return re.findall(r"```pycon\n(.*?)```", text, re.DOTALL)


def prose(text: str) -> str:
    """Without the code blocks, in which a comment would pass for a heading."""
    return re.sub(r"^ *```.*?^ *```", "", text, flags=re.DOTALL | re.MULTILINE)


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor, which may be empty, of each link within the repository."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(PAGES[page])):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(text: str) -> set[str]:
    """Those that GitHub gives to the headings. A heading that repeats gets a number."""
    found: set[str] = set()
    for heading in re.findall(r"^#{1,6} +(.*\S)", prose(text), re.MULTILINE):
        shown = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", heading)
        anchor = stem = re.sub(r"[^\w\- ]", "", shown.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        found.add(anchor)
    return found


@pytest.mark.parametrize(
    "page", [page for page, text in PAGES.items() if examples(text)], ids=lambda page: page.name
)
def test_python_examples_print_what_they_say(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = "\n".join(examples(PAGES[page]))
    test = doctest.DocTestParser().get_doctest(source, {}, page.name, str(page), 0)
    result = doctest.DocTestRunner().run(test)
    assert result.attempted
    assert not result.failed


def test_links_lead_to_files():
    assert not [(page.name, file) for page in PAGES for file, _ in links(page) if not file.exists()]


def test_links_lead_to_headings():
    headings = {page: anchors(text) for page, text in PAGES.items()}
    assert not [
        f"{page.name} links to {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if anchor and anchor not in headings.get(file, ())
    ]


def test_the_readme_links_to_every_page():
    assert not set(MANUAL) - {file for file, _ in links(README)}


def test_anchors_for_links_follow_githubs_rules():
    text = "# Cost\n## `[labels]`, and A & B's max_wait\n```sh\n# no\n```\n## Cost\n### [Ő](a.md)\n"
    assert anchors(text) == {"cost", "labels-and-a--bs-max_wait", "cost-1", "ő"}
