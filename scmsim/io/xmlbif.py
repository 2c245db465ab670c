"""Read Bayesian networks in XMLBIF 0.3, as Weka, pgmpy and pyAgrum write it."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from scmsim.io.network import Network


def read_xmlbif(path: str, content: bytes) -> Network:
    network = Network(path)
    root, lines = _parsed(content, network)
    if root.tag not in ("BIF", "NETWORK") or len([*root.iter("NETWORK")]) > 1:
        network.fail("it is XML, but not one network in XMLBIF. Export it as that", lines[root])
    for part in root.iter("VARIABLE"):
        name, states = " ".join(_texts(part, "NAME")), _texts(part, "OUTCOME", "VALUE")
        if (kind := part.get("TYPE", "nature")).lower() in ("decision", "utility"):
            network.fail(
                f"{name!r} is a {kind} node. Give it probabilities, or remove it", lines[part]
            )
        network.declare(name, states, str(len(states) or 2), lines[part])
    for part in (*root.iter("DEFINITION"), *root.iter("PROBABILITY")):
        name = " ".join(_texts(part, "FOR"))
        block = network.new_block(name, _texts(part, "GIVEN"), lines[part])
        for table in part.iterfind("TABLE"):
            network.add_entry(block, "rows", (table.text or "").split(), lines[table])
    return network


def _parsed(content: bytes, network: Network) -> tuple[Element, dict[Element, int]]:
    """With names in capitals, and each element's line, which ElementTree's own parser drops."""
    parser, builder, lines = expat.ParserCreate(), TreeBuilder(), {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = builder.start(tag.upper(), {k.upper(): v for k, v in attributes.items()})
        lines[element] = parser.CurrentLineNumber

    parser.StartElementHandler, parser.CharacterDataHandler = start, builder.data
    parser.EndElementHandler = lambda tag: builder.end(tag.upper())
    try:
        parser.Parse(content.lstrip(), True)
    except (expat.ExpatError, LookupError, ValueError) as problem:
        network.fail(f"the XML cannot be read ({problem})", parser.ErrorLineNumber)
    return builder.close(), lines


def _texts(element: Element, *tags: str) -> list[str]:
    return [(child.text or "").strip() for child in element if child.tag in tags]
