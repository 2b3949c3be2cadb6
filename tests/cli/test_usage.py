"""Help, slips on the command line, config files, and the scripts that a new user meets first."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import inputs
import pytest

TOOLS = Path(__file__).resolve().parents[2] / "tools"
COMMANDS = ["map", "select", "info", "score", "plot", "attach", "simulate"]


@pytest.fixture
def cells(tmp_path):
    inputs.tenx(tmp_path / "cells.h5", inputs.counts())
    return "cells.h5", "--method", "pca"


def options_in(text):
    return set(re.findall(r"^  (?:-., )?(--[a-z-]+)", text, re.M))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("", "too few arguments"),
        ("--bacth 5 x.h5", "did you mean --batch?"),
        ("--batc=5 x.h5", "did you mean --batch?"),
        ("-batch 5 x.h5", "did you mean --batch?"),
        ("--out run x.h5", "did you mean --output?"),
        ("--n_neighbors 5 x.h5", "did you mean --neighbors?"),
        ("--verison", "did you mean --version?"),
        ("--frobnicate x.h5", "unknown option --frobnicate\n"),
        ("-o=run x.h5", "unknown option -o=run\n"),
        ("--" + "x" * 300, "unknown option"),
        ("x.h5 --seed", "--seed needs a value"),
        ("info --json=false x.h5", "--json takes no value"),
        ("map model.h5 x.h5", "-o is missing"),
        ("plot run label", "too many arguments"),
        ("plot run --colour x", "did you mean --color?\nTry 'neuralee-stream plot --help'"),
    ],
)
def test_wrong_usage_is_status_2_with_its_cause(nes, words, said):
    message = nes(*words.split(), status=2).stderr
    assert said in message and "--help" in message


@pytest.mark.parametrize(
    ("word", "meant"), [("plto", ["plot"]), ("help", ["--help"]), ("cells", []), ("map.h5", [])]
)
def test_a_missing_input_may_be_a_mistyped_command(nes, word, meant):
    assert re.findall(r"mean 'neuralee-stream (.*)'", nes(word, status=1).stderr) == meant


def test_help_gives_the_defaults_of_the_preset(nes):
    text = nes("--help").stdout
    preset = re.findall(r"^([a-z-]+) = (.*)", (TOOLS / "../configs/default.ini").read_text(), re.M)
    assert len(preset) > 20
    for name, value in preset:
        assert re.search(rf"^  --{name} \S+\s+.*\(default: {value}\)$", text, re.M), name


def test_a_commands_help_has_its_own_options(nes):
    helps = {command: nes(command, "--help").stdout for command in COMMANDS}
    for text in helps.values():
        assert set(re.findall(r"--[a-z]+", text.splitlines()[0])) <= options_in(text)
    assert "--lambda" not in helps["plot"] and "--color" not in helps["simulate"]
    assert options_in("".join(helps.values())) == options_in(nes("--help").stdout)


def test_a_flag_of_another_command_is_named(nes, cells):
    said = nes(*cells, "--color", "label", "--json", "--seed", 1).stderr
    assert re.findall(r"(\S+) has no effect", said) == ["--color", "--json"]
    assert "no effect" not in nes("info", *cells, "--json").stderr


def test_info_gives_sizes_in_readable_units_too(nes, cells):
    found = re.search(r"^peak_memory_bytes +(\d+) \((\d+) MiB\)$", nes("info", *cells).stdout, re.M)
    assert int(found[2]) == round(int(found[1]) / 2**20)


def test_a_config_file_overrides_the_programs_own_defaults(nes, cells, tmp_path):
    config = "output = there\nranks = alone\npreset = paper\nseed = 7"
    nes(*cells, "--config", "/dev/stdin", input=config)
    settings = json.loads((tmp_path / "there/report.json").read_text())["settings"]
    assert settings["resources"]["ranks"] == "alone"
    assert (settings["method"]["seed"], settings["method"]["sampling"]) == (7, "uniform")
    nes(*cells, "-o", "here", "--config", "/dev/stdin", input=config)
    assert {path.name for path in tmp_path.iterdir()} == {"cells.h5", "there", "here"}


def test_a_config_file_in_utf16_is_refused(nes, tmp_path):
    (tmp_path / "my.ini").write_text("; mine\nseed = 1\n", encoding="utf-16")
    assert "my.ini: settings must be UTF-8" in nes("x.h5", "--config", "my.ini", status=2).stderr


@pytest.mark.plain
@pytest.mark.parametrize(
    ("user", "words", "status", "said"),
    [
        (1000, [], 1, r"(?s)apt-get install .*libhdf5-dev.*conda env create"),
        (0, [], 1, r"(?s)apt-get failed.*conda env create"),
        (0, ["nothing.h5"], 1, r"\Anothing.h5: no such file\n\Z"),
        (0, ["--help"], 0, r"\AUsage: .*quickstart \[FILE"),
    ],
)
def test_quickstart_where_nothing_can_be_installed(tmp_path, user, words, status, said):
    stand_ins = {"id": f"echo {user}"} | dict.fromkeys(["sudo", "dpkg-query", "apt-get"], "exit 1")
    for name, code in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{code}\n")
        (tmp_path / name).chmod(0o755)
    for name in "bash", "cat", "dirname", "env", "grep", "readlink":
        (tmp_path / name).symlink_to(shutil.which(name))
    command = [TOOLS / "quickstart", *words]
    done = subprocess.run(
        command, env={"PATH": tmp_path}, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == status and re.search(said, done.stdout + done.stderr)
