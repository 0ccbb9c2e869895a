"""ContextHub, level 2: 40 logic templates, each in 60 wordings that share its answer."""

from pathlib import Path

from .release import Release, Rows, parse, read

_URL = "https://raw.githubusercontent.com/agiresearch/ContextHub/main/contexthub/data/"


def load(root: Path | None, logic: str) -> dict[str, Rows]:
    name = f"data_level2/{logic}_logic.json"

    def rows() -> Rows:
        for index, template in enumerate(parse(read(Release(root, "contexthub").path(name, url=_URL + name)))):
            for domain in (value for key, value in template.items() if key not in ("question", "answer")):
                for wording in domain.values():
                    yield {
                        "question": wording["<nl>"],
                        "choices": ["True", "False", "Undetermined"],
                        "answer": {"true": "A", "false": "B", "n/a": "C"}[str(template["answer"]).lower()],
                        "group": index,
                    }

    return {"test": rows()}
