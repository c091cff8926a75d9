"""Layered (Sugiyama) layout of a directed graph, from the top down. Coordinates are columns and rows, not pixels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import fast_sugiyama

Edge: TypeAlias = tuple[int, int]
Point: TypeAlias = tuple[float, float]

# An edge needs a dummy vertex in each row that it crosses. A mask that every layer reads would crowd out the nodes.
_LONGEST_EDGE = 32
_EDGE_WIDTH = 0.2
# The library recurses along paths, and its time grows almost with the cube of the joins (inputs past a node's first).
_MOST_NODES, _MOST_JOINS = 4000, 1500


class Layout(NamedTuple):
    """`routes` has the points that an edge passes between its ends. Edges too long to draw have none."""

    places: dict[int, Point]
    routes: dict[Edge, list[Point]]


def lay_out(nodes: Iterable[int], edges: Iterable[Edge]) -> Layout:
    """Each edge leads to a higher number. A huge graph is laid out in bands, each below the one before."""
    layout, top, short = Layout({}, {}), 0.0, _short(sorted(edges))
    for members in _bands(sorted(nodes), short):
        inside = [(start, end) for start, end in short if members[0] <= start < end <= members[-1]]
        band = _side_by_side(members, inside)
        layout.places.update({node: (x, top + y) for node, (x, y) in band.places.items()})
        layout.routes.update({edge: [(x, top + y) for x, y in route] for edge, route in band.routes.items()})
        top += max(y for _, y in band.places.values()) + 1
    layout.routes.update({(a, b): [] for a, b in short if layout.places[b][1] - layout.places[a][1] == 1})
    return layout


def _bands(nodes: list[int], edges: list[Edge]) -> list[list[int]]:
    bands: list[list[int]] = []
    fed, joins = Counter(end for _, end in edges), 0
    for node in nodes:
        if not bands or len(bands[-1]) >= _MOST_NODES or joins > _MOST_JOINS:
            bands.append([])
            joins = 0
        bands[-1].append(node)
        joins += max(fed[node] - 1, 0)
    return bands


def _side_by_side(nodes: list[int], edges: list[Edge]) -> Layout:
    """Lays out the connected components, the largest first."""
    layout, left = Layout({}, {}), 0.0
    for part in sorted(_components(edges), key=lambda part: (-len(part.places), min(part.places))):
        points = [*part.places.values(), *(point for route in part.routes.values() for point in route)]
        shift, top = left - min(x for x, _ in points), max(y for _, y in points)
        layout.places.update({node: (x + shift, top - y) for node, (x, y) in part.places.items()})
        layout.routes.update({edge: [(x + shift, top - y) for x, y in route] for edge, route in part.routes.items()})
        left = shift + max(x for x, _ in points) + 1
    alone = [node for node in nodes if node not in layout.places]
    layout.places.update({node: (left, row) for row, node in enumerate(alone)})
    return layout


def _short(edges: list[Edge]) -> list[Edge]:
    """The edges that span few rows, once each node is moved down to just above its first consumer."""
    rows: defaultdict[int, int] = defaultdict(int)
    consumers = defaultdict(list)
    for start, end in edges:
        rows[end] = max(rows[end], rows[start] + 1)
        consumers[start].append(end)
    for start in reversed(consumers):
        rows[start] = min(rows[end] for end in consumers[start]) - 1
    return [(start, end) for start, end in edges if rows[end] - rows[start] <= _LONGEST_EDGE]


def _components(edges: list[Edge]) -> Iterator[Layout]:
    """The library numbers its dummy vertices after the nodes, so the nodes must count from 0."""
    nodes = sorted({node for edge in edges for node in edge})
    numbers = {node: number for number, node in enumerate(nodes)}
    numbered = [(numbers[start], numbers[end]) for start, end in edges]
    # Transposing removes a few more crossings, and takes minutes on a wide graph.
    parts = fast_sugiyama.from_edges(
        numbered, vertex_spacing=1, dummy_vertices=True, dummy_size=_EDGE_WIDTH, transpose=False, check_layout=False
    )
    for positions, _, _, pieces in parts:
        points = {int(number): point for number, point in positions}
        steps = [(int(start), int(end)) for start, end in pieces or ()]
        following, routes = dict(steps), {}
        for start, end in steps:
            if start < len(nodes):
                route = []
                while end >= len(nodes):
                    route.append(points[end])
                    end = following[end]
                routes[nodes[start], nodes[end]] = route
        yield Layout({nodes[number]: point for number, point in points.items() if number < len(nodes)}, routes)
