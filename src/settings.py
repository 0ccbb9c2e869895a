"""Typed settings: an unknown key or an impossible value is an error."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


def explain(error: ValidationError) -> str:
    """Pydantic's first findings as `key: problem`, on one line."""
    problems = []
    for item in error.errors()[:3]:
        key = ".".join(map(str, item["loc"]))
        problem = item["msg"].removeprefix("Value error, ")
        if item["type"] == "extra_forbidden":
            problem = "no such setting; check its spelling"
        elif item["type"] != "value_error" and isinstance(item["input"], str | int | float):
            problem += f", not {item['input']!r:.60}"
        problems.append(f"{key}: {problem}" if key else problem)
    return "; ".join(problems)
