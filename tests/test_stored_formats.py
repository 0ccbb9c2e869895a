"""What a released version wrote must keep opening. Add a folder to tests/stored for each format, and edit none."""

import json
from pathlib import Path

import pytest
from conftest import report_of
from mock_server import completion, serving

from cotwise import Reasoner
from cotwise.report.comparison import compare

pytestmark = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda p: p.name
)


def test_stored_trials_give_the_stored_report(stored, run):
    then, now = (report_of(f)["overall"]["policies"] for f in (stored, run(f"trials={stored / 'trials.jsonl'}")))
    for name in ("short", "long", "oracle", "car"):
        assert (now[name]["accuracy"], now[name]["tokens"]) == (then[name]["accuracy"], then[name]["tokens"])


def test_a_stored_report_can_be_compared(stored, tmp_path):
    compare([stored], tmp_path)
    row = json.loads((tmp_path / "comparison.json").read_text())["rows"][0]
    assert row["accuracy"]["mean"] == report_of(stored)["overall"]["policies"]["short"]["accuracy"]


def test_a_stored_bundle_routes(stored):
    for tokens, mode in ((["3", ""], "short"), (["", "3", ""], "long")):
        with serving(lambda _, tokens=tokens: completion("3", tokens)) as server:
            assert Reasoner.load(stored, base_url=server.url).answer("Why?").mode == mode
