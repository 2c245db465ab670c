import gzip
import json

import pytest
from checks import assert_mean
from pytest import approx

from scmsim import SCM, ScmsimError, ScmsimWarning

PLAIN = """network wet { }
variable rain { type discrete [ 2 ] { <1.5, 12+ }; }
variable hose { type discrete [ 3 ] { None, a/b, on }; }
variable wet { type discrete [ 2 ] { 1, 2 }; }
probability ( rain ) { table 0.8, 0.2; }
probability ( hose ) { table 0.5, 0.3, 0.2; }
probability ( wet | rain, hose ) {
  (<1.5, None) 1.0, 0.0;
  (<1.5, a/b) 0.6, 0.4;
  (<1.5, on) 0.3, 0.7;
  (12+, None) 0.1, 0.9;
  (12+, a/b) 0.1, 0.9;
  (12+, on) 0.1, 0.9;
}
"""
DRESSED = """\ufeff// A comment with { and ; in it\r
network "wet grass" { property "author = a; b // c" ; }\r
probability ( "wet" "rain" "hose" ) { /* rows in any order,
  and a default */
  property note = {x};
  (<1.5 on) .3 .7; default 1e-1 9e-1;
  (<1.5 None) 1 0; (<1.5 a/b) 0.6 0.4;
}
variable "rain" { property position = (1, 2) ; type discrete[2] {"<1.5" "12+"}; }
VARIABLE hose { type discrete[3] {None,a/b,on}; }
variable wet { type discrete[2] {1,2}; property "x"; }
probability (rain) { table 0.8 0.2; }
probability (hose) { table 0.5 0.3 0.2; }
"""
FLAT = PLAIN[: PLAIN.index("  (<1.5, None)")] + "table 1 .6 .3 .1 .1 .1  0 .4 .7 .9 .9 .9; }"


@pytest.mark.parametrize("text", [PLAIN, DRESSED, FLAT])
@pytest.mark.parametrize(("name", "encode"), [("a.bif", bytes), ("a.bif.gz", gzip.compress)])
def test_every_spelling_gives_the_same_network(tmp_path, text, name, encode):
    (tmp_path / name).write_bytes(encode(text.encode()))
    table = SCM.from_bif(tmp_path / name).table({"wet": "2"}, given=["rain", "hose"])
    assert table["mean"].tolist() == approx([0, 0.4, 0.7, 0.9, 0.9, 0.9])
    assert table.index[1] == ("<1.5", "a/b")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.6, 0.4;", "0.6, 0.3;", "line 9: .*'wet'.*sum to 1"),
        ("0.6, 0.4;", "0.6, 0.4, 0;", "line 9: .*needs 2"),
        ("0.6, 0.4;", "0.6, O.4;", "line 9: expected probabilities"),
        ("0.6, 0.4;", "nan, 0.4;", "line 9: .*sum to 1"),
        ("0.6, 0.4;", "0.6, 0.4", "line 10: expected ';'"),
        ("(<1.5, a/b)", "(<1.5, ab)", "line 9: 'hose' has no state 'ab'"),
        ("(<1.5, a/b)", "(<1.5, None)", "line 9: .*given twice"),
        ("  (<1.5, a/b) 0.6, 0.4;\n", "", r"line 7: .*no row for \(<1.5, a/b\)"),
        ("| rain,", "| Rain,", "line 7: 'Rain' is not declared. Did you mean 'rain'"),
        ("[ 3 ]", "[ 4 ]", "line 3: 'hose' should have 4"),
        ("probability ( rain ) { table 0.8, 0.2; }", "", "line 2: 'rain' has no probability"),
        ("0.9;\n}", "0.9;", "line 13: the file ends"),
        (PLAIN, "", "declares no variable"),
    ],
)
def test_a_malformed_file_gives_its_line(tmp_path, old, new, message):
    (tmp_path / "a.bif").write_text(PLAIN.replace(old, new))
    with pytest.raises(ScmsimError, match=message):
        SCM.from_bif(tmp_path / "a.bif")


@pytest.mark.parametrize("network", ["asia", "child", "alarm", "hepar2"])
def test_published_networks(public_data, network):
    world = SCM.from_bif(public_data / "networks" / f"{network}.bif")
    for query in json.loads((public_data / "networks" / "answers.json").read_text())[network]:
        answer = world.probability(query["target"], do=query.get("do"), given=query.get("given"))
        assert answer == approx(query["p"], abs=1e-6)
        if "do" in query:
            ((name, state),) = query["target"].items()
            assert_mean(world.do(query["do"]).sample(50_000, 0)[name] == state, query["p"])


def test_names_with_spaces_and_rounded_rows(tmp_path):
    text = PLAIN.replace("None", "not at all").replace("0.5, 0.3, 0.2", "0.33, 0.33, 0.33")
    (tmp_path / "a.bif").write_text(text)
    with pytest.warns(ScmsimWarning, match="'hose' sum to 0.99"):
        world = SCM.from_bif(tmp_path / "a.bif")
    assert world.probability({"hose": "not at all"}) == approx(1 / 3)
    assert world.probability({"wet": "2"}, given={"hose": "not at all"}) == approx(0.18)
