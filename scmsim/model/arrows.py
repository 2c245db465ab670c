"""Read a causal graph from chains of arrows, or from dagitty's language."""

import re
from collections.abc import Iterable, Iterator

import networkx as nx

from scmsim.errors import ScmsimError, name_list, require_known

_ARROW = re.compile(r"(<->|->|<-)")
_PIECE = r'"(?:[^"\\]|\\[\s\S])*"'
_QUOTED = rf"{_PIECE}(?:\s*\+\s*{_PIECE})*"
_NAME = rf"(?:{_QUOTED}|[\w.]+)"
_DAGITTY = re.compile(rf"(?:(?i:strict)\s++)?(\w++)\s*+(?:{_NAME}\s*+)?\{{(.*)\}}", re.DOTALL)
_MARKS = rf'\[(?:{_QUOTED}|[^]"])*\]'
# Settings of the whole graph. Quoted names and marks match too, so that none is found within them.
_SETTING = re.compile(
    rf"\bgraph\s*{_MARKS}|{_NAME}\s*=\s*(?:{_QUOTED}|-?[\w.,]+)|({_NAME}|{_MARKS})"
)
HIDDEN_MARKS = ("latent", "unobserved", "hidden")
_DEEPEST = 50
_TOKEN = re.compile(
    rf"{_QUOTED}|{_MARKS}|<->|->|<-(?![-@])|[<@]?--[>@]?|(?:[\w.]|-(?![->@]))+|[^\s;,]"
)

#: Names, and then an arrow and more names, any number of times.
Chain = list[list[str] | str]


def graph_from_text(text: str, latent: Iterable[str] = ()) -> nx.DiGraph:
    """Each node has the attribute `latent`. `A <-> B` adds a latent cause of both, `U_A_B`."""
    graph, confounded = nx.DiGraph(), []
    marked = {"latent": list(name_list(latent, "latent")), "selected": []}
    dagitty = _DAGITTY.fullmatch(text.strip())
    for chain in _dagitty_chains(dagitty[1], dagitty[2], marked) if dagitty else _chains(text):
        graph.add_nodes_from(name for names in chain[::2] for name in names)
        for lefts, arrow, rights in zip(chain[::2], chain[1::2], chain[2::2], strict=False):
            pairs = [(left, right) for left in lefts for right in rights]
            if arrow == "<->":
                confounded += pairs
            else:
                graph.add_edges_from(pair if arrow == "->" else pair[::-1] for pair in pairs)
    nx.set_node_attributes(graph, False, "latent")
    for mark, names in marked.items():
        for name in names:
            require_known(name, graph, f"{mark} variable")
            graph.nodes[name][mark] = True
    return with_confounders(graph, confounded)


def with_confounders(graph: nx.DiGraph, pairs: Iterable[tuple[str, str]]) -> nx.DiGraph:
    """Adds a latent cause of each pair, and checks the graph."""
    for pair in dict.fromkeys(pairs):
        if pair[0] == pair[1]:
            raise ScmsimError(f"The graph joins {pair[0]!r} to itself. Remove that edge.")
        graph.add_node(cause := unused_name("_".join(["U", *pair]), graph), latent=True)
        graph.add_edges_from((cause, name) for name in pair)
    return checked_graph(graph)


def _chains(text: str) -> Iterator[Chain]:
    for chain in filter(None, map(str.strip, re.split(r"[,;\n\r]", text))):
        parts = list(map(str.strip, _ARROW.split(chain)))
        plain_names(parts[::2], f"In {chain!r}, each part between arrows")
        if spaced := [name for name in parts[::2] if " " in name]:
            raise ScmsimError(
                f"{spaced[0]!r} may be one name or several. If several, put commas between the "
                f"""chains. If one, quote it in dagitty's form: dag {{ "{spaced[0]}" -> Y }}."""
            )
        yield [part if place % 2 else [part] for place, part in enumerate(parts)]


def _dagitty_chains(kind: str, body: str, marked: dict[str, list[str]]) -> list[Chain]:
    """Adds to `marked` what is marked as latent or as selected."""
    if kind.lower() != "dag":
        raise ScmsimError(f"Only a dag can be read, and not a {kind}. Direct every edge.")
    tokens, chains = iter([*_TOKEN.findall(_SETTING.sub(r"\1", body)), "}"]), list[Chain]()

    def group(depth: int) -> list[str]:
        """The names up to the closing brace."""
        if depth > _DEEPEST:
            raise ScmsimError(f"The graph nests over {_DEEPEST} braces. Remove some.")
        chain, names = list[list[str] | str](), list[str]()
        for token in tokens:
            if token == "}":
                break
            if token[0] == "[" and len(token) > 1 and len(chain) % 2:
                _read_marks(token, chain, marked)
            elif _ARROW.fullmatch(token) and len(chain) % 2:
                chain.append(token)
            elif token == "{" or re.match(r'".|-?[\w.]', token, re.DOTALL):
                if not chain or len(chain) % 2:
                    chains.append(chain := [])
                chain.append(group(depth + 1) if token == "{" else [unquoted(token)])
                if not chain[-1]:
                    raise ScmsimError("The graph has an empty group, {}. Remove it.")
                names += chain[-1]
            else:
                raise ScmsimError(
                    f"The graph has {token!r} where a name or one of ->, <- and <-> belongs."
                )
        else:
            raise ScmsimError("The graph has a { that is never closed. Close or remove it.")
        if chain and not len(chain) % 2:
            raise ScmsimError(f"The graph has an arrow from {chain[-2][0]!r} to nothing.")
        return names

    group(0)
    if next(tokens, None):
        raise ScmsimError("The graph goes on after its closing }. Remove the stray brace.")
    return chains


def _read_marks(token: str, chain: Chain, marked: dict[str, list[str]]) -> None:
    """Refuses those that would make it another graph in DOT, and mean nothing to dagitty."""
    for key, value in re.findall(rf"({_NAME})(?:\s*=\s*({_QUOTED}|[^\s,;\]]+))?", token):
        key, value = unquoted(key).lower(), unquoted(value or "true").lower()
        is_hidden, is_selected = key in (*HIDDEN_MARKS, "l", "u"), key in ("selected", "s")
        if not (is_hidden or is_selected or key in ("dir", "observed")):
            continue
        if len(chain) > 1 or value not in ("true", "yes", "1") or key == "dir":
            raise ScmsimError(
                f"The graph's marks {token} are unclear. Mark a variable in a statement of its "
                "own, as in U [latent], and write each arrow as ->, <- or <->."
            )
        if is_hidden or is_selected:
            marked["latent" if is_hidden else "selected"] += chain[0]


def unquoted(token: str) -> str:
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
    while name in taken:
        name += "_"
    return name


def plain_names(names: Iterable[str], what: str) -> list[str]:
    for name in names:
        if not re.fullmatch(r"\w([\w .']*[\w'])?", name):
            raise ScmsimError(
                f"{what} must be a name of letters and digits, not {name!r}. The arrows are "
                "->, <- and <->. For groups, marks or quoted names, put it all within dag { }."
            )
    return list(names)
