"""Draw a causal graph in layers, causes to the left. Needs no Graphviz."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from statistics import fmean
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.patches import Circle, FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path

from scmsim.errors import ScmsimError
from scmsim.io.figures import Picture, literal
from scmsim.io.plate import rolled
from scmsim.model.graph import reached

MOST_NODES = 500
# All lengths are in inches.
_LETTER, _PADDING, _GAP, _BOX, _ROW, _LANE = 0.092, 0.26, 0.6, 0.32, 0.52, 0.14

Point = tuple[float, float]


def graph_picture(
    graph: nx.DiGraph, visits: Mapping[str, tuple[str, int]] | None = None
) -> Picture:
    graph, plate, count = rolled(graph, visits or {})
    if not 0 < len(graph) <= MOST_NODES:
        raise ScmsimError(f"A picture holds 1 to {MOST_NODES} variables. For more, use to_dot().")
    layers, routes = _layers(graph, _depths(graph, plate))
    lengths = {n: 0 if unnamed else len(n) for n, unnamed in graph.nodes(data="is_unnamed")}
    widths = [_PADDING + _LETTER * max(lengths[n] for n in layer if n in graph) for layer in layers]
    places = _places(graph, layers, widths)
    xs, ys = zip(*places.values(), strict=True)
    left, right, bottom, top = -0.15, max(xs) + widths[-1] / 2 + 0.15, min(ys) - 0.3, max(ys) + 0.3
    if plate:
        left, right, bottom, top = left - 0.2, right + 0.2, bottom - 0.35, top + 0.15
    figure = Picture(figsize=(right - left, top - bottom))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(left, right), ylim=(bottom, top))
    axes.set_axis_off()
    width_of = {node: width for layer, width in zip(layers, widths, strict=True) for node in layer}
    if plate:
        _draw_plate(axes, [(places[name], width_of[name]) for name in plate], count)
    for name, latent in graph.nodes(data="latent"):
        (x, y), width = places[name], width_of[name]
        if graph.nodes[name].get("is_unnamed"):
            width_of[name] = 0.1
            axes.add_patch(Circle((x, y), 0.05, facecolor="white", edgecolor="#333333"))
            continue
        fill = "white" if latent else "#EEEEEE" if graph.nodes[name].get("earlier") else "#DCEAF5"
        corner = x - width / 2, y - _BOX / 2
        patch = FancyBboxPatch(corner, width, _BOX, boxstyle="round,pad=0,rounding_size=0.12")
        patch.set(facecolor=fill, linestyle="--" if latent else "-", edgecolor="#333333")
        axes.add_patch(patch)
        axes.text(x, y, literal(name), ha="center", va="center", fontsize=10)
    for route in routes:
        style = "--" if graph.nodes[route[0]]["latent"] else "-"
        stops = [(places[node], width_of[node]) for node in route]
        path = _curve(stops, graph.in_degree(route[-1]))
        arrow = FancyArrowPatch(path=path, arrowstyle="-|>", mutation_scale=11, color="#555555")
        arrow.set(linestyle=style, linewidth=0.9)
        axes.add_patch(arrow)
        if note := graph.edges[route[0], route[-1]].get("note"):
            x, y = np.asarray(path.vertices)[[-5, -2]].mean(axis=0)
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.text(x, y, note, ha="center", va="center", fontsize=7, bbox=box)
    return figure


def _draw_plate(axes: Any, boxes: list[tuple[Point, float]], count: int) -> None:
    left = min(x - width / 2 for (x, _), width in boxes) - 0.12
    right = max(x + width / 2 for (x, _), width in boxes) + 0.12
    bottom, top = min(y for (_, y), _ in boxes) - 0.55, max(y for (_, y), _ in boxes) + 0.3
    fill, rounded = "#FBF6E9", "round,pad=0,rounding_size=0.08"
    patch = FancyBboxPatch((left, bottom), right - left, top - bottom, boxstyle=rounded)
    patch.set(facecolor=fill, edgecolor="#B9A56B")
    axes.add_patch(patch)
    box = {"facecolor": fill, "edgecolor": "none", "pad": 1}
    corner = right - 0.06, bottom + 0.06
    axes.text(*corner, f"t = 1 to {count}", ha="right", va="bottom", fontsize=8, bbox=box)


def _depths(graph: nx.DiGraph, plate: list[str]) -> dict[str, int]:
    """The plate's variables have layers of their own, between their causes and their effects."""
    if plate:
        later = reached(graph, plate) - set(plate)
        depths: dict[str, int] = {}
        earlier = {name for name, is_earlier in graph.nodes(data="earlier") if is_earlier}
        outside = set(graph) - later - earlier - set(plate)
        for part in filter(None, (outside, earlier, plate, later)):
            first = max(depths.values(), default=-1) + 1
            depths |= {n: first + d for n, d in _depths(graph.subgraph(part), []).items()}
        return depths
    depth = {n: i for i, layer in enumerate(nx.topological_generations(graph)) for n in layer}
    for name in graph:
        if not graph.in_degree(name) and graph.out_degree(name):
            depth[name] = min(depth[child] for child in graph[name]) - 1
    return depth


def _layers(graph: nx.DiGraph, depth: dict[str, int]) -> tuple[list[list[Any]], list[list[Any]]]:
    """Layers of nodes, and each edge's route. A long edge has a waypoint in each layer between."""
    layers: list[list[Any]] = [[] for _ in range(max(depth.values()) + 1)]
    for name in graph:
        layers[depth[name]].append(name)
    routes = []
    before, after = defaultdict(list), defaultdict(list)
    for parent, child in graph.edges:
        # Edges from one parent share their waypoints, which keeps a hub's edges in one bundle.
        waypoints = [(parent, level) for level in range(depth[parent] + 1, depth[child])]
        for waypoint in waypoints:
            if waypoint not in before:
                layers[waypoint[1]].append(waypoint)
        routes.append([parent, *waypoints, child])
        for start, end in pairwise(routes[-1]):
            after[start].append(end)
            before[end].append(start)
    rank = {node: (i + 0.5) / len(layer) for layer in layers for i, node in enumerate(layer)}
    # Sorting each layer by its neighbours' mean height undoes most crossings.
    for sweep in range(9):
        neighbours = after if sweep % 2 else before
        for layer in reversed(layers) if sweep % 2 else layers:
            pull = {n: fmean(rank[other] for other in neighbours[n] or [n]) for n in layer}
            layer.sort(key=pull.__getitem__)
            rank.update({node: (i + 0.5) / len(layer) for i, node in enumerate(layer)})
    return layers, routes


def _places(graph: nx.DiGraph, layers: list[list[Any]], widths: list[float]) -> dict[Any, Point]:
    places, x = {}, 0.0
    gap = max(_GAP, 0.09 * max(map(len, layers)))
    for layer, width in zip(layers, widths, strict=True):
        heights = [_ROW if node in graph else _LANE for node in layer]
        y = sum(heights) / 2
        for node, height in zip(layer, heights, strict=True):
            places[node] = (x + width / 2, y - height / 2)
            y -= height
        x += width + gap
    return places


def _curve(stops: list[tuple[Point, float]], arrivals: int) -> Path:
    """Level through each layer and an S-bend between them, so that no edge crosses a box."""
    (x, y), width = stops[0]
    points, codes = [(x + width / 2, y)], [Path.MOVETO]
    for index, ((x, y), width) in enumerate(stops[1:], 2):
        (last_x, last_y), entry = points[-1], x - width / 2
        if index == len(stops) and arrivals > 1:
            y += max(-0.09, min(0.09, 0.15 * (last_y - y)))
        end = entry - 0.1 if index == len(stops) else entry
        middle = (last_x + end) / 2
        beyond = entry if index == len(stops) else x + width / 2
        points += [(middle, last_y), (middle, y), (end, y), (beyond, y)]
        codes += [Path.CURVE4] * 3 + [Path.LINETO]
    return Path(points, codes)
