from typing import Any


def question_names(columns: Any) -> list[str]:
    return [columns.question]
