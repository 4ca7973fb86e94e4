"""Runs the examples in the README and in docs/.

The `python` and `sh` blocks of a page run in order, in one namespace, in a folder that holds what
``mimseg demo --save-to`` writes (`photos/`, `tags.csv`, `new_photos/`, `truth/`) and, for pages
that use the hypergraph, `data/{labeled,more,test}/` and `frames/`. Python blocks may use `mimseg`,
`np`, `images`, `tags`, `masks`, `classes`, `new_images` and `image` without defining them.

An example that cannot run here has a comment on the line above its fence:

    <!-- not run: needs the MSRC-21 data -->

Its Python is still compiled, and its `mimseg` and `hypergraph` commands are still checked against
the options that exist, as are those in blocks without a language. Other programs (`pip`, `make`)
and the `benchmark` commands are never run. To keep this quick, searches and training are cut
short and classical features stand in for DINOv2.
"""

import importlib
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import mimseg
from mimseg.datasets.example import save_example

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```(\w*)\n((?s:.*?))^```$", re.M)
PROGRAMS = {"mimseg": "mimseg.cli._app", "hypergraph": "hypergraph.cli"}
FILE_COMMANDS = {"mkdir": os.mkdir, "cp": shutil.copy}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder, scenes = (
        tmp_path_factory.mktemp("docs"),
        mimseg.datasets.make_scenes(24, 0, size=(72, 96)),
    )
    save_example(folder, scenes[4:], scenes[:4])
    return folder, scenes


@pytest.fixture
def shortened(monkeypatch):
    fit, make_scenes = mimseg.MIM.fit, mimseg.datasets.make_scenes

    def quick_fit(model, *arguments, **options):
        if isinstance(model.features, str) and re.search("auto|dinov2", model.features):
            model.features = "classical"
        if isinstance(model, mimseg.GMIM):
            model.n_candidates = min(model.n_candidates, 3)
        return fit(model, *arguments, **options)

    def small_scenes(*arguments, **options):
        return make_scenes(*arguments, **{"size": (72, 96)} | options)

    monkeypatch.setattr(mimseg.MIM, "fit", quick_fit)
    monkeypatch.setattr(mimseg.datasets, "make_scenes", small_scenes)


@pytest.fixture
def hypergraph_data(monkeypatch):
    import torch

    from hypergraph import Settings
    from hypergraph.data.rooms import write_rooms

    write_rooms(Path("data"), {"labeled": 6, "unlabeled": 2, "test": 2}, (48, 40))
    for copy in ("data/more", "frames"):
        shutil.copytree("data/unlabeled", copy)
    check = Settings.__post_init__

    def few_steps(settings):
        vars(settings).update(
            steps=2, other_steps=0, size="32x32", edges=settings.edges or "rgb,hsv"
        )
        if settings.network == "pretrained":  # so that no test downloads
            vars(settings)["network"] = "unet"
        check(settings)

    monkeypatch.setattr(Settings, "__post_init__", few_steps)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # on tensors this small, threads only wait for each other
    yield
    torch.set_num_threads(threads)


def commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if match := re.match(r"(?:\$ )?(?:\.venv/bin/)?(mimseg|hypergraph|mkdir|cp) (.*)", line):
            yield match[1], shlex.split(match[2], comments=True)


def check_options(program, words):
    group = typer.main.get_command(importlib.import_module(PROGRAMS[program]).app)
    if not words[0].startswith("-"):
        command = group.commands[words[0]]
        command.make_parser(typer.Context(command)).parse_args(words[1:])


def run_command(program, words, monkeypatch):
    if program in FILE_COMMANDS:
        FILE_COMMANDS[program](*words)
        return
    monkeypatch.setattr(sys, "argv", [program, *words])
    with pytest.raises(SystemExit) as stop:
        importlib.import_module(f"{program}.cli").main()
    assert not stop.value.code, f"{program} {shlex.join(words)}"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, example, shortened, tmp_path, monkeypatch, request):
    folder, scenes = example
    text, train = page.read_text("utf-8"), scenes[4:]
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "work"))
    if re.search(r"^(import )?hypergraph\b", text, re.M):
        request.getfixturevalue("hypergraph_data")
    names = {"mimseg": mimseg, "np": np, "new_images": scenes.images[:4], "image": scenes.images[0]}
    names |= {name: getattr(train, name) for name in ("images", "tags", "masks", "classes")}
    for block in BLOCK.finditer(text):
        skipped, language, code = block.groups()
        if language == "python":
            compiled = compile("\n" * text.count("\n", 0, block.start(3)) + code, page, "exec")
            if not skipped:
                exec(compiled, names)
            continue
        for program, words in commands(code):
            if program in PROGRAMS:
                check_options(program, words)
            if language in ("sh", "bash", "console") and not skipped and words[0] != "benchmark":
                run_command(program, words, monkeypatch)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for target in re.findall(r"\]\((?!\w+:|#)([^)#]+)", prose):
        assert (page.parent / target).exists(), target
