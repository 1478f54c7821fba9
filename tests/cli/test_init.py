import re
from pathlib import Path

import pytest
import yaml
from projects import ROOT

from repdiff.pipeline.plan.config import Config, resolve

PRESETS = {"demo": "config.yaml", "cpu": "presets/cpu.yaml", "paper": "presets/paper.yaml"}


@pytest.mark.parametrize("preset", PRESETS)
def test_the_new_config_is_the_preset_and_shows_all_other_keys_with_their_defaults(command, preset):
    assert command("init", "a/new one", "--preset", preset).code == 0
    text = Path("a/new one/config.yaml").read_text()
    wanted = resolve(yaml.safe_load((ROOT / PRESETS[preset]).read_text()))
    assert resolve(yaml.safe_load(text)) == wanted
    uncommented = yaml.safe_load(re.sub(r"^#(?=\w|- )", "", text, flags=re.MULTILINE))
    assert set(uncommented) == set(Config.model_fields)
    assert resolve(uncommented) == wanted


def test_a_cluster_user_gets_a_profile_to_edit(command):
    command("init", ".")
    profile = "profiles/slurm/config.yaml"
    assert Path(profile).read_text() == (ROOT / profile).read_text()


def test_nothing_is_overwritten(command):
    profile = Path("x/profiles/slurm/config.yaml")
    profile.parent.mkdir(parents=True)
    profile.write_text("mine")
    assert command("init", "x").code == 0
    Path("x/config.yaml").write_text("mine too")
    said = command("init", "x", "--preset", "paper")
    assert said.code == 2
    assert "x/config.yaml is already there" in said.err
    assert (profile.read_text(), Path("x/config.yaml").read_text()) == ("mine", "mine too")


def test_a_file_is_no_folder(command):
    Path("x").write_text("mine")
    assert "x is a file" in command("init", "x").err
