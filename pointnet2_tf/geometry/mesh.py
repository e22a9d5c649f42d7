"""Repairs a mesh as people save it into one whose connections follow its surface."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from pointnet2_tf.errors import InputError

WELD_DISTANCE = 1e-6  # On a surface of unit area.


class Mesh(NamedTuple):
    """`vertices` `(V,3)`, centred and of unit area, each used by one of the distinct `faces` `(F,3)`."""

    vertices: np.ndarray
    faces: np.ndarray


def cleaned(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    """Welds, centres and scales a mesh, and drops what has no surface. Faces keep their order.

    >>> len(cleaned(stl_cube.xyz, stl_cube.faces).vertices)  # The file has 36.
    8
    """
    vertices, faces = np.asarray(vertices, np.float64), np.asarray(faces, np.int64)
    vertices, numbers = np.unique(_unit_area(vertices, faces), axis=0, return_inverse=True)
    close = KDTree(vertices).query_pairs(WELD_DISTANCE, output_type="ndarray")
    groups = pieces(close, len(vertices))
    vertices, faces = vertices[np.unique(groups, return_index=True)[1]], groups[numbers[faces]]

    corners, firsts = np.unique(np.sort(faces, axis=1), axis=0, return_index=True)
    faces = faces[np.sort(firsts[np.diff(corners, axis=1).all(axis=1)])]
    # A flat triangle may hold its neighbours together, so it goes only if its whole piece is flat.
    piece = pieces(sides(faces), len(vertices))[faces[:, 0]]
    faces = faces[np.bincount(piece, face_areas(vertices, faces))[piece] > WELD_DISTANCE**2]

    used, faces = np.unique(faces, return_inverse=True)
    return Mesh(_unit_area(vertices[used], faces), faces)


def face_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    first, second, third = vertices[faces.T]
    return np.linalg.norm(np.cross(second - first, third - first), axis=1) / 2


def sides(faces: np.ndarray) -> np.ndarray:
    """`(3F,2)` sorted vertex pairs. Row `i` lies opposite the corner `faces.flat[i]`."""
    return np.sort(faces[:, [1, 2, 2, 0, 0, 1]].reshape(-1, 2), axis=1)


def edge_numbers(mesh: Mesh) -> np.ndarray:
    """`(3F,)`, the same number for those `sides` that are one edge."""
    return np.unique(sides(mesh.faces) @ [len(mesh.vertices), 1], return_inverse=True)[1]


def corner_angles(mesh: Mesh) -> np.ndarray:
    """`(F,3)`, in radians."""
    corners = mesh.vertices[mesh.faces]
    ahead, behind = np.roll(corners, -1, axis=1) - corners, np.roll(corners, 1, axis=1) - corners
    return np.arctan2(np.linalg.norm(np.cross(ahead, behind), axis=2), (ahead * behind).sum(axis=2))


def graph(pairs: np.ndarray, weights: np.ndarray, count: int) -> sparse.csr_array:
    """The symmetric `(count,count)` matrix with `weights` `(E,)` at `pairs` `(E,2)`. Repeats add up."""
    one_way = sparse.csr_array((weights, pairs.T.astype(np.int32)), (count, count))
    return one_way + one_way.T


def pieces(pairs: np.ndarray, count: int) -> np.ndarray:
    """`(count,)`, the connected piece of each vertex."""
    return csgraph.connected_components(graph(pairs, np.ones(len(pairs)), count))[1].astype(np.int64)


def bridges(mesh: Mesh) -> np.ndarray:
    """`(B,2)` sorted vertex pairs that join the pieces of a mesh across its narrowest gaps.

    This is Boruvka's algorithm: each round ties every piece to its nearest, so their number halves.
    """
    edges, found = sides(mesh.faces), np.empty((0, 2), np.int64)
    while (piece := pieces(np.vstack([edges, found]), len(mesh.vertices))).any():
        gaps, partners = _nearest_in_another_piece(mesh.vertices, piece)
        by_gap = np.argsort(gaps, kind="stable")
        ends = by_gap[np.unique(piece[by_gap], return_index=True)[1]]
        found = np.unique(np.vstack([found, np.sort(np.column_stack([ends, partners[ends]]))]), axis=0)
    return found


def _nearest_in_another_piece(vertices: np.ndarray, piece: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two pieces' numbers differ in some bit, so two searches a bit do the work of one a piece."""
    gaps, partners = np.full(len(vertices), np.inf), np.zeros(len(vertices), np.int64)
    for bit in range(int(piece.max()).bit_length()):
        halves = [np.flatnonzero((piece >> bit) & 1 == value) for value in (0, 1)]
        for here, there in (halves, halves[::-1]):
            distances, nearest = KDTree(vertices[there]).query(vertices[here])
            closer = distances < gaps[here]
            gaps[here[closer]], partners[here[closer]] = distances[closer], there[nearest[closer]]
    return gaps, partners


def _unit_area(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    areas = face_areas(vertices, faces)
    if not 0 < areas.sum() < np.inf:
        raise InputError(f"the mesh has no surface: its area is {areas.sum():g}")
    return (vertices - np.average(vertices[faces].mean(axis=1), axis=0, weights=areas)) / np.sqrt(areas.sum())
