"""Reads the manual's pages as a Markdown renderer does."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

PROJECT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Block:
    language: str
    file_name: str | None
    text: str
    line: int


@dataclass(frozen=True)
class Command:
    """The arguments after `shardwright`, and what the page says that they print."""

    arguments: list[str]
    output: str | None


class Page:
    def __init__(self, path):
        self.path = path
        self.name = path.relative_to(PROJECT).as_posix()
        self._tokens = MarkdownIt().enable("table").parse(path.read_text())

    def blocks(self):
        for token in self._tokens:
            if token.type == "fence":
                title = re.search(r'title="(.+)"', token.info)
                yield Block(token.info.partition(" ")[0], title and title[1], token.content, token.map[0] + 1)

    def code_spans(self):
        return [span.content for span in self._spans() if span.type == "code_inline"]

    def links(self):
        return [span.attrs[key] for span in self._spans() for key in ("href", "src") if key in span.attrs]

    def anchors(self):
        """As GitHub makes them from the headings."""
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        headings = [text.content for opening, text in pairs if opening.type == "heading_open"]
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    def table_rows(self):
        """Each as a mapping from the headings of its table."""
        for token in self._tokens:
            if token.type == "tr_open":
                cells = []
            elif token.type == "inline" and token.level > 3:
                cells.append(token.content)
            elif token.type == "thead_close":
                headings = cells
            elif token.type == "thead_open":
                headings = None
            elif token.type == "tr_close" and headings:
                yield dict(zip(headings, cells, strict=True))

    def _spans(self):
        return (span for token in self._tokens for span in token.children or ())


def commands(block):
    """Those of Shardwright in an `sh` or `console` block, also behind run.py or Compose."""
    text = block.text.replace("\\\n", " ")
    if block.language == "console":
        typed = [entry.partition("\n")[::2] for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    else:
        typed = [(line, None) for line in text.splitlines() if block.language == "sh"]
    for line, output in typed:
        if found := re.fullmatch(r"(?:python3 run\.py |docker compose run --rm )?shardwright (.+)", line):
            yield Command(shlex.split(found[1], comments=True), output)


def is_local(command):
    return not any("://" in argument or argument == "--runner" for argument in command.arguments)


PAGES = {page.name: page for page in map(Page, sorted([*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")]))}
