"""Help, the version, shell completion and the spellings of other commands' options."""

import os
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import pytest
import typer

import atc_det
from atc_det.commands import main
from atc_det.options import Options
from atc_det.options.fields import Group
from tests.docs import option_page
from tests.support import ROOT
from tests.support.command_line import assert_refused
from tests.support.processes import call


@pytest.mark.parametrize("words", [["--help"], ["compile", "-h"], ["--model=x", "-help"]])
def test_help_has_every_option_in_groups(atc, words):
    status, out, _ = atc(*words)
    assert status == 0 and all(f"\n{group}:\n" in out for group in Group)
    assert {f"--{name}" for name in Options.model_fields} <= {*out.replace(",", " ").split()}


def test_version(atc):
    assert atc("--version") == atc("-version") == (0, f"atc-det {atc_det.__version__}\n", "")


def test_the_reference_page_is_current():
    assert option_page.PAGE.read_text() == option_page.page()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ins", ["inspect"]),
        ("--dynamic-b", ["--dynamic_batch_size"]),
        ("-model x.onnx -soc", ["--soc_version"]),
        ("--model = x.onnx --log = e", ["error"]),
        ("--deterministic_l =", ["0", "1", "2"]),
        ("--log=e", ["--log=error"]),
        ("compile --input_format NC", ["NCHW", "NCDHW"]),
        ("--model x", []),
        ("run x.om --thr", ["--threads"]),
        ("inspect --json --onn", ["--onnx"]),
        ("nothing --m", []),
    ],
)
def test_candidates(atc, monkeypatch, line, expected):
    words = ["atc-det", *line.split()]
    variables = {"_ATC_DET_COMPLETE": "complete_bash", "COMP_WORDS": "\n".join(words), "COMP_CWORD": len(words) - 1}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    assert atc().out.split() == expected


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_the_same_candidates(atc, monkeypatch, shell):
    assert f"complete_{shell}" in atc(f"--show-completion={shell}").out
    monkeypatch.setenv("_ATC_DET_COMPLETE", f"complete_{shell}")
    monkeypatch.setenv("_TYPER_COMPLETE_ARGS", "atc-det --model x --log=e")
    monkeypatch.setenv("_TYPER_COMPLETE_FISH_ACTION", "get-args")
    assert "--log=error" in atc().out


def test_the_installed_script_works_in_bash(atc, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SHELL", "/bin/bash")
    assert_refused(atc, ["--install-completion", "csh"], "E10001", "'zsh'")
    assert atc("--install-completion").status == 0
    Path("program").write_text(f"#!/bin/sh\nexec {shlex.quote(sys.executable)} -m atc_det\n")
    Path("program").chmod(0o755)
    script = (
        "source ~/.bashrc; COMP_WORDS=(atc-det --model = x.onnx --out_n); COMP_CWORD=4;"
        '$(complete -p atc-det | grep -o "_[a-z_]*completion") ./program; echo "${COMPREPLY[@]}"'
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    assert call("bash", "-c", script, env=environment).stdout == "--out_nodes\n"


def test_a_command_gets_its_arguments_and_repeats_and_sets_its_status(atc, monkeypatch):
    def probe(
        paths: list[str],
        tag: Annotated[list[str], typer.Option("--tag", "-t")],
        dry_run: Annotated[bool, typer.Option("--dry-run/--no-dry-run")] = True,
    ):
        print(*paths, *tag, dry_run)
        raise typer.Exit(1)

    monkeypatch.setitem(sys.modules, "atc_det.commands.probe", SimpleNamespace(probe_command=probe))
    monkeypatch.setattr(main, "COMMANDS", (*main.COMMANDS, "probe"))
    words = "probe a --ta x -t y --no_dry b -tag=z -- --c"
    assert atc(*words.split()) == (1, "a b --c x y z False\n", "")
