"""Read a causal graph from chains of arrows, or from dagitty's language."""

import re
from collections.abc import Iterable, Iterator

import networkx as nx

from scmsim.errors import ScmsimError, name_list, require_known, warn

_ARROW = re.compile(r"\s*(<->|->|<-)\s*")
_PIECE = r'"(?:[^"\\]|\\[\s\S])*"'
_QUOTED = rf"{_PIECE}(?:\s*\+\s*{_PIECE})*"
_NAME = rf"(?:{_QUOTED}|[\w.]+)"
_DAGITTY = re.compile(rf"\s*(?:(?i:strict)\s+)?(\w*)\s*(?:{_NAME}\s*)?\{{(.*)\}}\s*", re.DOTALL)
_MARKS = rf'\[(?:{_QUOTED}|[^]"])*\]'
# Settings of the whole graph. Quoted names and marks match too, so that none is found within them.
_SETTING = re.compile(
    rf"\bgraph\s*{_MARKS}|{_NAME}\s*=\s*(?:{_QUOTED}|[^\s;{{}}]+)|({_NAME}|{_MARKS})"
)
_HIDDEN_MARKS = {"latent", "l", "unobserved", "u"}
_TOKEN = re.compile(
    rf"{_QUOTED}|{_MARKS}|<->|->|<-(?![-@])|[<@]?--[>@]?|(?:[\w.]|-(?![->@]))+|[^\s;,]"
)

#: Names, and then an arrow and more names, any number of times.
Chain = list[list[str] | str]


def graph_from_text(text: str, latent: Iterable[str] = ()) -> nx.DiGraph:
    """Each node has the attribute `latent`. `A <-> B` adds a latent cause of both, `U_A_B`."""
    graph, hidden, confounded = nx.DiGraph(), list(name_list(latent, "latent")), []
    dagitty = _DAGITTY.fullmatch(text)
    for chain in _dagitty_chains(dagitty[1], dagitty[2], hidden) if dagitty else _chains(text):
        graph.add_nodes_from(name for names in chain[::2] for name in names)
        for lefts, arrow, rights in zip(chain[::2], chain[1::2], chain[2::2], strict=False):
            pairs = [(left, right) for left in lefts for right in rights]
            if arrow == "<->":
                confounded += pairs
            else:
                graph.add_edges_from(pair if arrow == "->" else pair[::-1] for pair in pairs)
    for name in hidden:
        require_known(name, graph, "latent variable")
    for pair in confounded:
        hidden.append(unused_name("_".join(["U", *pair]), graph))
        graph.add_edges_from((hidden[-1], name) for name in pair)
    nx.set_node_attributes(graph, False, "latent")
    graph.add_nodes_from(hidden, latent=True)
    return checked_graph(graph)


def _chains(text: str) -> Iterator[Chain]:
    for chain in filter(None, map(str.strip, re.split(r"[,;\n]", text))):
        parts = _ARROW.split(chain)
        plain_names(parts[::2], f"In {chain!r}, each part between arrows")
        yield [part if place % 2 else [part] for place, part in enumerate(parts)]


def _dagitty_chains(kind: str, body: str, hidden: list[str]) -> list[Chain]:
    """Adds to `hidden` what is marked as latent."""
    if kind.lower() not in ("", "dag", "digraph"):
        raise ScmsimError(f"Only a dag can be read, and not a {kind}. Direct every edge.")
    tokens, chains = iter(_TOKEN.findall(_SETTING.sub(r"\1", body))), list[Chain]()

    def group() -> list[str]:
        """The names up to the closing brace."""
        chain, names = list[list[str] | str](), list[str]()
        for token in tokens:
            if token == "}":
                break
            if token[0] == "[" and chain:
                keys = re.findall(rf"({_NAME})(?:\s*=\s*(?:{_QUOTED}|[^\s,;\]]+))?", token)
                # Marks that follow an arrow belong to the edge.
                marks = set(map(_unquoted, keys)) if len(chain) == 1 else set()
                if _HIDDEN_MARKS & marks:
                    hidden.extend(chain[0])
                if "selected" in marks:
                    warn(
                        f"{chain[0][0]!r} is marked as selected, which is not taken into account. "
                        "Answers from a table hold only if its rows were not chosen by that."
                    )
            elif _ARROW.fullmatch(token) and len(chain) % 2:
                chain.append(token)
            elif token == "{" or re.match(r'".|-?[\w.]', token):
                if not chain or len(chain) % 2:
                    chains.append(chain := [])
                chain.append(group() if token == "{" else [_unquoted(token)])
                names += chain[-1]
            else:
                raise ScmsimError(
                    f"The graph has {token!r} where a name or one of ->, <- and <-> belongs."
                )
        if chain and not len(chain) % 2:
            raise ScmsimError(f"The graph has an arrow from {chain[-2][0]!r} to nothing.")
        return names

    group()
    return chains


def _unquoted(token: str) -> str:
    if token[0] != '"':
        return token
    text = "".join(piece[1:-1] for piece in re.findall(_PIECE, token))
    escapes = {"n": "\n", '"': '"', "\\": "\\"}
    return re.sub(r'\\([n"\\]|[\r\n]+)', lambda found: escapes.get(found[1], ""), text)


def checked_graph(graph: nx.DiGraph) -> nx.DiGraph:
    if not isinstance(graph, nx.DiGraph) or not len(graph):
        raise ScmsimError(f"A graph is text such as 'X -> Y', or a DiGraph, not {graph!r}.")
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [str(edge[0]) for edge in nx.find_cycle(graph)]
        raise ScmsimError(f"The graph has the cycle {' -> '.join(cycle + cycle[:1])}. Break it.")
    return graph


def unused_name(name: str, taken: Iterable[str]) -> str:
    return unused_name(name + "_", taken) if name in taken else name


def plain_names(names: Iterable[str], what: str) -> list[str]:
    for name in names:
        if not re.fullmatch(r"\w([\w .']*[\w'])?", name):
            raise ScmsimError(
                f"{what} must be a name of letters and digits, not {name!r}. The arrows are "
                "->, <- and <->."
            )
    return list(names)
