import runpy
import subprocess
import sys
from importlib.resources import files

import pytest
from conftest import ROOT, command, configure

from cotwise.errors import InputError


@pytest.mark.parametrize("name", [file.name[:-5] for file in (files("cotwise.conf") / "experiment").iterdir()])
def test_every_experiment_is_valid(name):
    assert configure(f"+experiment={name}").name == name


@pytest.mark.parametrize(
    ("name", "model"), [("car_qwen", "Qwen/Qwen2.5-7B-Instruct"), ("car_llama", "meta-llama/Llama-3.1-8B-Instruct")]
)
def test_the_car_experiments_carry_the_papers_settings(name, model):
    c = configure(f"+experiment={name}")
    assert (c.model.name, list(c.data.sets), c.router.name) == (model, ["gsm8k", "mathqa", "strategyqa"], "car")
    assert (c.finetune.method, c.finetune.batch_size, c.optimizer.lr, c.trainer.max_epochs) == ("full", 32, 1e-6, 3)
    assert (c.limits.prompt, c.limits.long, c.sampling.temperature) == (4096, 1024, 0)


def test_token_signature_carries_the_papers_settings():
    c = configure("+experiment=token_signature")
    assert (len(c.data.sets), c.limits.probe, c.limits.short, c.limits.long, c.trains) == (14, 50, 32, 1024, False)


def test_another_router_takes_nothing_from_the_experiments_own():
    assert configure("+experiment=car_mixed").router.build("router").budget == 18
    assert configure("+experiment=car_mixed", "router=car").router.build("router").budget is None
    assert configure("+experiment=car_mixed", "router=none").router.build("router") is None


def test_the_settings_reference_is_current():
    generated = runpy.run_path(ROOT / "scripts" / "settings_reference.py")["reference"]()
    assert (ROOT / "docs" / "settings.md").read_text() == generated, "Run `make docs`."


def test_a_wrong_column_is_reported_before_any_heavy_import(tmp_path):
    (tmp_path / "q.csv").write_text("q,a\nWhy?,3\n")
    words = ["-X", "importtime", "-m", "cotwise.train", "+experiment=full", "data.train=q.csv"]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, cwd=tmp_path)
    assert "data.columns.question" in done.stderr.splitlines()[-1]
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert not imported & {"torch", "transformers", "sklearn", "matplotlib", "pandas", "openai"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+finetune.rnak=4", r"finetune\.rnak: no such setting"),
        ("+trainer.max_epoch=4", "no setting 'max_epoch'"),
        ("+trainer.logger=true", "cotwise sets logger"),
        ("optimizer.lr=-1", r"optimizer\.lr: .*greater than 0"),
        ("trainer.max_epochs=0", r"trainer\.max_epochs"),
        ("data.test_share=1.5", r"data\.test_share"),
        ("router.max_loss=2", r"for 2 points write 0\.02"),
        ("router.max_loss=0.02 router.budget=9", "not both"),
        ("modes=[short]", "both short and long"),
        ("router=signature modes=[short,long]", "reads the probe"),
        ("window=80 limits.probe=50", r"limits\.probe=80"),
        ("model.adapter=a", "cotwise eval"),
        ("modes=[short,long,deep]", "'deep' is none of"),
        ("distill.method=ecot", "ecot is none of"),
        ("router=own router._target_=nowhere.Router", "cannot import nowhere.Router"),
        ("router.name=oracle", "only labels your own"),
        ("router.tolerance=9", r"router\.tolerance"),
        ("prompts.shots=9", "3 demonstrations"),
        ("+data.sets.x.preset=nope", "no preset 'nope'"),
        ("data=gsm8k data.pooled=[gsm9k]", "gsm9k"),
        ("data=gsm8k data.metric=f1", r"\+data\.sets\.NAME\.metric"),
        ("teacher.name=t teacher.base_url=http://127.0.0.1:9 teacher.bits=4", "leave out `adapter` and `bits`"),
        ("finetune.method=none data.rationales=chains.jsonl", "cotwise train"),
    ],
)
def test_an_impossible_setting_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        configure(*overrides.split())


@pytest.mark.parametrize(
    "setting",
    ["model.base_url='http://me:sk-secret@127.0.0.1/v1'", "model.api_key_env=sk-secret", "+model.api_key=sk-secret"],
)
def test_a_key_in_the_config_is_refused_and_not_repeated(setting):
    with pytest.raises(InputError) as error:
        configure(setting)
    assert "sk-secret" not in str(error.value)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["train", "optimiser.lr=1"], "no such setting"),
        (["train", "experiment=demo"], "+experiment=NAME"),
        (["eval", "data=gsm9k"], "gsm8k"),
        (["eval", "data.test=my (1).csv"], "quote"),
        (["train", "-m", "trainer.devices=1,2"], "cannot vary trainer.devices"),
        (["ask", "nowhere", "Why?"], "not a bundle"),
    ],
)
def test_a_slip_on_the_command_line_gets_one_line(words, message, tmp_path):
    done = command(*words, cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"], ["eval", "--help"]])
def test_help_lists_experiments_and_presets_without_heavy_imports(words):
    script = "from cotwise.cli import main; main()"
    done = subprocess.run([sys.executable, "-X", "importtime", "-c", script, *words], capture_output=True, text=True)
    assert "car_qwen" in done.stdout and "strategyqa" in done.stdout
    assert not {"torch", "numpy", "pydantic"} & {line.split()[-1] for line in done.stderr.splitlines()}
