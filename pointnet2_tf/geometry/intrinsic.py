"""What a surface keeps when it bends: wave and heat kernel signatures, curvature and geodesic distance."""

import functools
from typing import NamedTuple

import numpy as np
import robust_laplacian
import scipy.linalg
import scipy.sparse.linalg
import threadpoolctl
from scipy import sparse, special
from scipy.sparse import csgraph

from pointnet2_tf.geometry import geodesic
from pointnet2_tf.geometry.mesh import Mesh, bridges, corner_angles, edge_numbers, graph, sides

BLOCKS = ("wks", "hks", "curvature")
SCALES = 100
SIGNATURE_WIDTH = len(BLOCKS) * SCALES
EIGENPAIRS = 100

# On any surface of unit area the k-th eigenvalue is near 4*pi*k (Weyl's law). So one set of scales
# serves every mesh, and a column means the same on all of them.
LOG_ENERGIES = np.linspace(np.log(3), np.log(800), SCALES)
WAVE_BANDWIDTH = 7 * (LOG_ENERGIES[1] - LOG_ENERGIES[0])
TIMES = np.geomspace(0.003, 0.5, SCALES)

_FADED_SHARE = 0.2
_DENSE_VERTICES = 600  # Up to here a dense solver is the quicker.


class Intrinsics(NamedTuple):
    """For each vertex, the `embedding` `(V,8)` and the `signatures` `(V,300)` in the order of `BLOCKS`."""

    embedding: np.ndarray
    signatures: np.ndarray


def intrinsics(mesh: Mesh) -> Intrinsics:
    """Describes each vertex of a `cleaned` mesh in a way that its pose does not change.

    >>> mesh = cleaned(vertices, faces)
    >>> sample_surface(*mesh, 1024).interpolate(intrinsics(mesh).signatures).shape
    (1024, 300)
    """
    with one_thread():
        links = bridges(mesh)
        eigenvalues, eigenvectors, areas = spectrum(mesh, links)
        heat = heat_signature(eigenvalues, eigenvectors)
        curvature = diffused(angle_defects(mesh), eigenvalues, eigenvectors)
        # All three peak at thin tips, which would drown out the rest of the surface if not compressed.
        signatures = np.hstack(
            [
                np.log1p(wave_signature(eigenvalues, eigenvectors)),
                np.log(heat),
                np.arcsinh(curvature / (4 * np.pi)),
            ]
        )
        tip = int(heat[:, -1].argmax())
        return Intrinsics(geodesic.embed(geodesic.path_graph(mesh, links), areas, tip), signatures)


def one_thread() -> threadpoolctl.threadpool_limits:
    """Makes BLAS add in one order, so that a worker and the main process get the same bits."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)


def spectrum(mesh: Mesh, links: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Laplacian's lowest eigenvalues `(K,)`, its eigenvectors `(V,K)`, and vertex areas `(V,)`.

    `links` `(B,2)` conduct like ordinary edges. Without them each loose scrap would take an eigenpair.
    """
    stiffness, mass = robust_laplacian.mesh_laplacian(mesh.vertices, mesh.faces)
    areas = mass.diagonal()
    stiffness = sparse.csc_array(stiffness) + csgraph.laplacian(graph(links, np.ones(len(links)), len(areas)))
    scale = sparse.diags_array(areas**-0.5)
    operator = (scale @ stiffness @ scale).tocsc()
    if len(areas) <= _DENSE_VERTICES:
        values, vectors = scipy.linalg.eigh(operator.toarray(), driver="evd")
    else:
        values, vectors = scipy.sparse.linalg.eigsh(
            operator, EIGENPAIRS, sigma=-1, tol=1e-8, v0=np.random.default_rng(0).normal(size=len(areas))
        )
    lowest = np.argsort(values)[:EIGENPAIRS]
    return np.maximum(values[lowest], 1e-9), scale @ vectors[:, lowest], areas


def wave_signature(eigenvalues: np.ndarray, eigenvectors: np.ndarray) -> np.ndarray:
    """`(V,100)`: where a particle of each energy is likely to be. Each column averages 1 by area."""
    offsets = (np.log(eigenvalues[1:, None]) - LOG_ENERGIES) / WAVE_BANDWIDTH
    return eigenvectors[:, 1:] ** 2 @ special.softmax(_log_fade(eigenvalues)[1:] - offsets**2 / 2, axis=0)


def heat_signature(eigenvalues: np.ndarray, eigenvectors: np.ndarray) -> np.ndarray:
    """`(V,100)`: how much of its own heat a vertex keeps after each time. Each column averages 1 by area."""
    return eigenvectors**2 @ special.softmax(_log_decay(eigenvalues), axis=0)


def angle_defects(mesh: Mesh) -> np.ndarray:
    """`(V,)`, the Gaussian curvature that each vertex holds; 0 on a rim or seam, where it has no meaning."""
    defects = 2 * np.pi - np.bincount(mesh.faces.ravel(), corner_angles(mesh).ravel())
    numbers = edge_numbers(mesh)
    defects[sides(mesh.faces)[np.bincount(numbers)[numbers] != 2]] = 0
    return defects


def diffused(amounts: np.ndarray, eigenvalues: np.ndarray, eigenvectors: np.ndarray) -> np.ndarray:
    """`(V,100)`: the density of `amounts` `(V,)` once they have spread like heat for each time."""
    return eigenvectors @ ((amounts @ eigenvectors)[:, None] * np.exp(_log_decay(eigenvalues)))


def _log_decay(eigenvalues: np.ndarray) -> np.ndarray:
    return _log_fade(eigenvalues) - np.outer(eigenvalues, TIMES)


def _log_fade(eigenvalues: np.ndarray) -> np.ndarray:
    """`(K,1)`. Fades out the top of a spectrum that was cut, where a slight bend changes what is kept."""
    if len(eigenvalues) < EIGENPAIRS:
        return np.zeros((len(eigenvalues), 1))
    return np.log(np.clip((1 - eigenvalues[:, None] / eigenvalues[-1]) / _FADED_SHARE, 1e-12, 1))
