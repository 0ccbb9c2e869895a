"""Write docs/settings.md from conf/, where each default stands once, with its meaning in a comment beside it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]
# Each table's heading, its file in conf/, and what its keys start with.
SECTIONS = [
    ("The run", "config.yaml", ""),
    ("Questions", "settings/data.yaml", ""),
    ("Models and servers", "settings/models.yaml", ""),
    ("Prompts", "prompts/car.yaml", "prompts."),
    ("The local engine", "settings/generation.yaml", ""),
    ("Training", "settings/training.yaml", ""),
    ("Lightning's Trainer", "trainer/default.yaml", "trainer."),
    ("Distillation", "settings/distill.yaml", ""),
    *(
        (f"`router={name}`", f"router/{name}.yaml", "router.")
        for name in ("gain", "car", "quantile", "signature", "own")
    ),
    *((f"`logger={name}`", f"logger/{name}.yaml", "logger.") for name in ("wandb", "own")),
]
HEAD = """# Settings

Generated from `conf/` by `make docs`. [Configuration](configuration.md) says how to set them.
"""
_UNLISTED = {"defaults", "hydra"}
_LONGEST_DEFAULT = 80


def rows(node: yaml.MappingNode, lines: list[str], prefix: str) -> Iterator[tuple[str, str, str]]:
    """Key, default and meaning. A section with a comment of its own is one row."""
    for key, value in node.value:
        name, comment = prefix + key.value, re.search(r" # (.*)", lines[key.start_mark.line])
        is_section = isinstance(value, yaml.MappingNode) and value.value
        if is_section and not comment and name not in _UNLISTED:
            yield from rows(value, lines, f"{name}.")
        elif comment:
            yield name, shown(yaml.safe_load(yaml.serialize(value))), comment[1]
        elif name not in _UNLISTED and key.value not in ("_target_", "name"):
            raise SystemExit(f"Give {name} a comment in conf/ that says what it means.")


def shown(default: object) -> str:
    text = default if isinstance(default, str) else json.dumps(default, ensure_ascii=False)
    return f"`{text}`" if len(text) <= _LONGEST_DEFAULT else "See the file"


def reference() -> str:
    parts = [HEAD]
    for heading, file, prefix in SECTIONS:
        text = (ROOT / "conf" / file).read_text(encoding="utf-8")
        table = ["| Key | Default | Meaning |", "|---|---|---|"]
        for name, default, meaning in rows(yaml.compose(text), text.splitlines(), prefix):
            cells = (cell.replace("|", "\\|") for cell in (f"`{name}`", default, meaning))
            table.append(f"| {' | '.join(cells)} |")
        parts.append(f"## {heading}\n\nFrom [conf/{file}](../conf/{file}).\n\n" + "\n".join(table) + "\n")
    return "\n".join(parts)


if __name__ == "__main__":
    (ROOT / "docs" / "settings.md").write_text(reference(), encoding="utf-8")
