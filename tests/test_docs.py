"""Every example in the README and the manual runs, and prints what it shows."""

import doctest
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OPTIONS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def pages_with(language):
    found = {
        page.name: re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        for page in PAGES
    }
    return [pytest.param("".join(blocks), id=name) for name, blocks in found.items() if blocks]


@pytest.mark.parametrize("text", pages_with("pycon"))
def test_python_examples(text, tmp_path, monkeypatch):
    for module in re.findall(r"(?:import|from|,) (?:fp8ref\.)?(torch|jax|dask|xarray)\b", text):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(text, {}, "page", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=OPTIONS).run(examples)
    assert attempted and not failed


@pytest.mark.parametrize("text", pages_with("console"))
def test_shell_examples(text, tmp_path):
    for program in {"iverilog"} & {*text.split()}:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    for module in {"torch", "onnxruntime"} & {*text.split()}:
        pytest.importorskip(module)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        result = subprocess.run(
            command,
            shell=True,
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert doctest.OutputChecker().check_output(shown, result.stdout, OPTIONS), result.stdout
        assert result.returncode == ("FAILED" in shown), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.fixture
def generate():
    for module in ("jax", "matplotlib", "torch"):
        pytest.importorskip(module)
    return runpy.run_path(ROOT / "docs" / "generate.py")


def test_the_api_page_is_current(generate):
    assert (ROOT / "docs" / "api.md").read_text() == generate["api_page"]()


def test_every_public_name_has_an_example(generate):
    things = [pair for names in generate["public_objects"]().values() for pair in names.items()]
    assert [name for name, thing in things if ">>>" not in (thing.__doc__ or "")] == []
