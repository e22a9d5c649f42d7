"""Points drawn evenly from the surface of a triangle mesh."""

from dataclasses import dataclass

import numpy as np

from pointnet2_tf.errors import InputError


@dataclass(frozen=True, eq=False)
class SurfaceSamples:
    """N points on a mesh, and where on it they lie.

    Attributes:
        xyz: float64 `(N,3)`.
        normals: float64 `(N,3)`, the unit normal of each point's face, by the right-hand rule.
        face_ids: `(N,)`, each point's face.
        corners: `(N,3)`, the vertices of that face.
        weights: float64 `(N,3)`, the barycentric weight of each corner.
    """

    xyz: np.ndarray
    normals: np.ndarray
    face_ids: np.ndarray
    corners: np.ndarray
    weights: np.ndarray

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """Blends per-vertex `values` `(V,...)` into `(N,...)`."""
        return np.einsum("nk,nk...->n...", self.weights, values[self.corners])

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Takes `values` `(V,...)` from each point's heaviest corner, for labels and counts."""
        return values[self.corners[np.arange(len(self.corners)), self.weights.argmax(axis=1)]]


def sample_surface(vertices: np.ndarray, faces: np.ndarray, count: int, seed: int = 0) -> SurfaceSamples:
    """Draws `count` points by area from `vertices` `(V,3)` and triangles `faces` `(F,3)`.

    The points come in random order, so any prefix covers the surface too.

    >>> samples = sample_surface(vertices, faces, 1024)
    >>> colors = samples.interpolate(vertex_colors)  # (1024, 3)
    """
    if count < 1:
        raise InputError(f"`count` must be positive. Received: count={count}")
    vertices, faces = np.asarray(vertices, np.float64), np.asarray(faces)
    origins = vertices[faces[:, 0]]
    first_edges, second_edges = vertices[faces[:, 1]] - origins, vertices[faces[:, 2]] - origins
    perpendiculars = np.cross(first_edges, second_edges)
    doubled_areas = np.linalg.norm(perpendiculars, axis=1)
    total = doubled_areas.sum()
    if not 0 < total < np.inf:
        raise InputError(f"the mesh has no surface to sample: its area is {total / 2:g}")

    random = np.random.default_rng(seed)
    face_ids = random.choice(len(faces), count, p=doubled_areas / total)
    weights = random.dirichlet(np.ones(3), count)
    return SurfaceSamples(
        xyz=origins[face_ids] + weights[:, 1:2] * first_edges[face_ids] + weights[:, 2:3] * second_edges[face_ids],
        normals=perpendiculars[face_ids] / doubled_areas[face_ids, None],
        face_ids=face_ids,
        corners=faces[face_ids],
        weights=weights,
    )
