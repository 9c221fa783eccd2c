"""Commands give the same on shared rows as on flat tables, and most never expand them."""

import json

import numpy as np
import pytest
from support import run_cli

import mdpspec
from mdpspec.build.model import CompiledModel
from mdpspec.ir import staging

SHOP = """
state stock: 0..2 = 0
action order(n: 0..2) when stock + n <= 2:
    demand ~ binomial(3, 0.25)
    stock' = max(stock + n - demand, 0)
    reward 4 * min(stock + n, demand) - n
    if demand == 3: end
discount 0.9
"""
CLIFF = """
grid '''
    . . .
    S X G
'''
cell floor ".": cost 1
cell home "S": cost 1, start
cell cliff "X": cost 100, jump to home
cell goal "G": terminal
moves up, down, left, right
slip forward 0.5, left 0.25, right 0.25
""".replace("'", '"')


@pytest.fixture
def share(monkeypatch):
    def switch_on(may_expand=False):
        for name in ("LEAST_TRANSITIONS", "LEAST_OUTCOMES", "LEAST_SAVING"):
            monkeypatch.setattr(staging, name, 0)
        assert mdpspec.loads(SHOP).tables.sharing
        if not may_expand:
            monkeypatch.setattr(CompiledModel, "flat_tables", property(lambda _: 1 / 0))

    return switch_on


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.mdp").write_text(SHOP)
    return tmp_path / "shop.mdp"


@pytest.mark.parametrize(
    "command", ["check", "solve", "solve --policy random", "explain", "graph", "graph --around 1"]
)
def test_text_needs_no_flat_tables(command, shop, share):
    flat = run_cli(*command.split(), shop)
    share()
    shared = run_cli(*command.split(), shop)
    assert (shared.exit_code, shared.stdout) == (0, flat.stdout)


@pytest.mark.parametrize("text", [SHOP, CLIFF], ids=["shop", "cliff"])
def test_pictures_need_no_flat_tables(text, shop, share, tmp_path):
    shop.write_text(text)
    run_cli("solve", shop, "-o", tmp_path / "flat.png")
    share()
    assert mdpspec.load(shop).tables.sharing
    assert run_cli("solve", shop, "-o", tmp_path / "shared.png").exit_code == 0
    assert (tmp_path / "shared.png").read_bytes() == (tmp_path / "flat.png").read_bytes()


def test_compile_counts_what_is_stored(shop, share):
    share()
    size, tables = json.loads(run_cli("compile", shop, "--json").stdout), mdpspec.load(shop).tables
    assert (size["choices"], size["transitions"]) == (6, len(tables.probability))
    assert size["shared_rows"] < size["choices"]


@pytest.mark.parametrize("ending", ["npz", "csv", "drn", "mdp"])
def test_an_export_is_flat(ending, shop, share, tmp_path):
    flat = mdpspec.load(shop)
    flat.save(first := tmp_path / f"flat.{ending}")
    share(may_expand=True)
    model = mdpspec.load(shop)
    model.save(second := tmp_path / f"shared.{ending}")
    if ending == "npz":
        assert mdpspec.diff(flat, mdpspec.load(second)).same and mdpspec.diff(flat, model).same
        assert np.array_equal(model.arrays(dense=True).P, flat.arrays(dense=True).P)
        assert list(model.graph().edges) == list(flat.graph().edges)
    else:
        assert first.read_text() == second.read_text()
