"""Characters that a table or a name may hold by accident."""

from xml.dom import minidom

import networkx as nx
import pytest

from scmsim import Graph, ScmsimError
from scmsim.attacks import audit


def test_a_full_width_digit_is_named(tmp_path):
    rows = [f"{i % 2},{i * 1.5}" for i in range(30)] + ["0,\N{FULLWIDTH DIGIT ONE}"]
    (tmp_path / "a.csv").write_text("\n".join(["rx,y", *rows]), "utf-8")
    with pytest.raises(ScmsimError, match="\N{FULLWIDTH DIGIT ONE}"):
        audit(tmp_path / "a.csv", treatment="rx", outcome="y", good="higher")


def test_a_control_character_leaves_a_drawing_well_formed(tmp_path):
    Graph(nx.DiGraph([("a\x0bb", "c")])).draw(tmp_path / "g.svg")
    assert minidom.parse(str(tmp_path / "g.svg")).documentElement.tagName == "svg"
