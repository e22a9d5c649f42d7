"""Distances along a surface, and coordinates whose straight-line distances mimic them."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from pointnet2_tf.geometry.mesh import Mesh, corner_angles, edge_numbers, graph, sides

EMBEDDING_WIDTH = 8
LANDMARKS = 100


def path_graph(mesh: Mesh, bridges: np.ndarray) -> sparse.csr_array:
    """The `(V,V)` lengths of the steps that a shortest path may take.

    Paths on edges alone zigzag, so a step may also cross two neighbouring triangles, laid flat.
    """
    edges, tips, angles = sides(mesh.faces), mesh.faces.ravel(), corner_angles(mesh)

    def length(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return np.linalg.norm(mesh.vertices[starts] - mesh.vertices[ends], axis=1)

    # For each side, the face's angle at either end of it.
    ends_angles = angles[:, [1, 2, 2, 0, 0, 1]].reshape(-1, 2)
    flipped = np.roll(mesh.faces, -1, axis=1).ravel() != edges[:, 0]
    ends_angles[flipped] = ends_angles[flipped, ::-1]

    numbers = edge_numbers(mesh)
    paired = np.flatnonzero(np.bincount(numbers)[numbers] == 2)
    left, right = paired[np.argsort(numbers[paired])].reshape(-1, 2).T
    openings = ends_angles[left] + ends_angles[right]
    convex = (openings < np.pi).all(axis=1)  # Otherwise the straight line would leave the two triangles.
    left, right, opening = left[convex], right[convex], openings[convex, 0]
    hinge = edges[left, 0]
    crossings = np.abs(length(hinge, tips[left]) - length(hinge, tips[right]) * np.exp(1j * opening))

    straight = np.vstack([edges, bridges])
    pairs = np.vstack([straight, np.sort(np.column_stack([tips[left], tips[right]]))])
    lengths = np.concatenate([length(*straight.T), crossings])
    by_length = np.argsort(lengths)
    shortest = by_length[np.unique(pairs[by_length] @ [len(mesh.vertices), 1], return_index=True)[1]]
    return graph(pairs[shortest], lengths[shortest], len(mesh.vertices))


def embed(steps: sparse.csr_array, areas: np.ndarray, start: int) -> np.ndarray:
    """`(V,8)` coordinates, by multidimensional scaling of the distances to a few landmarks.

    Args:
        steps: from `path_graph`.
        areas: `(V,)`, each vertex's share of the surface, so that finely meshed parts count no more.
        start: the first landmark. Each further one is the vertex farthest from those before it.
    """
    count = min(LANDMARKS, len(areas))
    landmarks, distances = np.empty(count, np.int64), np.empty((count, len(areas)))
    gaps = np.full(len(areas), np.inf)
    for index in range(count):
        landmarks[index] = gaps.argmax() if index else start
        distances[index] = csgraph.dijkstra(steps, indices=landmarks[index])
        np.minimum(gaps, distances[index], out=gaps)
    weights = np.bincount(distances.argmin(axis=0), areas, count) / areas.sum()

    products = -(distances**2) / 2
    products -= weights @ products
    products -= (products[:, landmarks] @ weights)[:, None]
    products *= np.sqrt(weights)[:, None]
    spreads, axes = np.linalg.eigh(products[:, landmarks] * np.sqrt(weights))
    kept = np.flatnonzero(spreads > 1e-9 * spreads[-1])[::-1][:EMBEDDING_WIDTH]
    embedding = np.zeros((len(areas), EMBEDDING_WIDTH))
    embedding[:, : len(kept)] = products.T @ (axes[:, kept] / np.sqrt(spreads[kept]))

    # A curved surface also has axes of negative spread, and leaving them out stretches every distance.
    mimicked = np.linalg.norm(embedding[landmarks, None] - embedding[landmarks], axis=2)
    embedding *= (mimicked * distances[:, landmarks]).sum() / (mimicked**2).sum()
    embedding -= np.average(embedding, axis=0, weights=areas)
    return embedding * np.where(areas @ embedding**3 < 0, -1, 1)  # Each axis points to its longer tail.
