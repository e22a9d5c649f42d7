import numpy as np
import pytest
import robust_laplacian
import scipy.linalg
import trimesh
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist, pdist
from scipy.spatial.transform import Rotation

from pointnet2_tf.errors import InputError
from pointnet2_tf.geometry import intrinsic
from pointnet2_tf.geometry.geodesic import path_graph
from pointnet2_tf.geometry.intrinsic import TIMES, angle_defects, intrinsics, spectrum
from pointnet2_tf.geometry.mesh import bridges, cleaned


def sphere(subdivisions):
    ball = trimesh.creation.icosphere(subdivisions)
    return np.array(ball.vertices), np.array(ball.faces)


def potato(subdivisions=2):
    """A closed shape with no symmetry."""
    vertices, faces = sphere(subdivisions)
    bumps = np.sin(vertices @ np.random.default_rng(0).normal(0, 2, (3, 5)) + 1).sum(axis=1)
    return vertices * (1 + 0.1 * bumps[:, None]) * [2, 1, 0.7], faces


def sheet(turn=0.0):
    """A flat 3 by 1 rectangle, or the same rolled up through an angle."""
    along, across = np.mgrid[0:3:31j, 0:1:11j].reshape(2, -1)
    if turn:
        curve = np.exp(1j * along * turn / 3) * 3 / turn
        vertices = np.column_stack([curve.real, curve.imag, across])
    else:
        vertices = np.column_stack([along, 0 * along, across])
    corners = np.arange(31 * 11).reshape(31, 11)[:-1, :-1].reshape(-1, 1)
    return vertices, np.vstack([corners + np.array([0, 11, 12]), corners + np.array([0, 12, 1])])


def by_corner(vertices, faces):
    """The embedding and signatures at each corner of each face, which renumbering vertices leaves alone."""
    mesh = cleaned(vertices, faces)
    return [values[mesh.faces.ravel()] for values in intrinsics(mesh)]


@pytest.mark.parametrize("subdivisions", [2, 3], ids=["dense solver", "sparse solver"])
def test_rigid_motion_scale_and_vertex_order_change_nothing(subdivisions):
    vertices, faces = potato(subdivisions)
    order = np.random.default_rng(1).permutation(len(vertices))
    moved = Rotation.from_rotvec([1, 2, 3]).apply(vertices)[order] * [-250, 250, 250] + 1e5
    for before, after in zip(by_corner(vertices, faces), by_corner(moved, np.argsort(order)[faces]), strict=True):
        np.testing.assert_allclose(after, before, atol=1e-5)


def test_rolling_a_sheet_up_changes_little():
    (flat_embedding, flat), (rolled_embedding, rolled) = by_corner(*sheet()), by_corner(*sheet(5.5))
    np.testing.assert_allclose(rolled, flat, atol=0.01)
    truth = pdist(sheet()[0][sheet()[1].ravel()][::7]) / np.sqrt(3)
    for embedding in (flat_embedding, rolled_embedding):
        assert np.abs(pdist(embedding[::7]) - truth).mean() < 0.06 * truth.mean()


def test_a_sphere_matches_its_closed_forms():
    mesh = cleaned(*sphere(3))
    degrees = np.arange(10)
    levels, repeats = 4 * np.pi * degrees * (degrees + 1), 2 * degrees + 1
    eigenvalues, _, areas = spectrum(mesh, bridges(mesh))
    np.testing.assert_allclose(eigenvalues[:25], np.repeat(levels, repeats)[:25], rtol=0.04, atol=1e-6)
    assert areas.sum() == pytest.approx(1)
    # Every point is alike: both kernels equal their mean of 1, and the curvature is 4 pi.
    expected = np.repeat([np.log(2), 0, np.arcsinh(1)], 100)
    assert np.abs(intrinsics(mesh).signatures - expected).mean(axis=0).max() < 0.03

    directions = mesh.vertices / np.linalg.norm(mesh.vertices, axis=1, keepdims=True)
    arcs = np.arccos((directions[1:] @ directions[0]).clip(-1, 1)) / np.sqrt(4 * np.pi)
    ratios = csgraph.dijkstra(path_graph(mesh, bridges(mesh)), indices=0)[1:] / arcs
    assert ratios.min() > 0.99
    assert ratios.max() < 1.06


def test_heat_and_curvature_match_the_matrix_exponential():
    mesh = cleaned(*potato(1))
    stiffness, mass = (matrix.toarray() for matrix in robust_laplacian.mesh_laplacian(*mesh))
    flow = scipy.linalg.expm(-TIMES[30] * np.linalg.solve(mass, stiffness))
    defects = trimesh.Trimesh(*mesh, process=False).vertex_defects
    signatures = intrinsics(mesh).signatures
    heat = flow.diagonal() / mass.diagonal() / flow.trace()
    np.testing.assert_allclose(np.exp(signatures[:, 130]), heat, rtol=1e-6)
    curvature = flow @ (defects / mass.diagonal())
    np.testing.assert_allclose(4 * np.pi * np.sinh(signatures[:, 230]), curvature, atol=1e-5)


def test_the_wave_signature_follows_the_eigenvector_nearest_in_energy():
    eigenvalues = np.exp([-20, *intrinsic.LOG_ENERGIES[[10, 90]]])
    waves = intrinsic.wave_signature(eigenvalues, np.array([[1.0, 2.0, -3.0]]))
    np.testing.assert_allclose(waves[0, [10, 50, 90]], [4, 6.5, 9])


def test_a_rim_has_no_curvature():
    np.testing.assert_allclose(angle_defects(cleaned(*sheet(3))), 0, atol=1e-9)


def test_loose_triangles_repeats_and_strays_give_the_clean_mesh():
    vertices, faces = potato()
    loose = vertices[faces.ravel()] + np.random.default_rng(0).normal(0, 1e-9, (faces.size, 3))
    loose_faces = np.arange(faces.size).reshape(-1, 3)
    line = len(loose) + np.arange(3)
    messy = by_corner(
        np.vstack([loose, [[9, 0, 0], [10, 0, 0], [11, 0, 0], [99, 9, 9]]]),
        np.vstack([loose_faces, loose_faces[:9, ::-1], [[0, 0, 1], line]]),
    )
    for clean, repaired in zip(by_corner(vertices, faces), messy, strict=True):
        np.testing.assert_allclose(repaired, clean, atol=1e-5)


@pytest.mark.parametrize("subdivisions", [2, 3])
@pytest.mark.parametrize("flaw", ["fin", "flat triangle", "scraps"])
def test_a_small_flaw_has_a_small_effect(flaw, subdivisions):
    vertices, faces = potato(subdivisions)
    first, second, _ = faces[0]
    middle = (vertices[first] + vertices[second]) / 2
    if flaw == "scraps":  # More of them than there are eigenpairs.
        extra = (1.01 * vertices[:120, None] + np.eye(3) * 1e-3).reshape(-1, 3)
        extra_faces = len(vertices) + np.arange(360).reshape(-1, 3)
    else:
        extra, extra_faces = middle * (1.02 if flaw == "fin" else 1), [first, second, len(vertices)]
    clean = by_corner(vertices, faces)[1]
    embedding, signatures = by_corner(np.vstack([vertices, extra]), np.vstack([faces, extra_faces]))
    assert np.isfinite(embedding).all()
    assert np.abs(signatures).max() < 10
    assert np.abs(signatures[: faces.size] - clean).mean() < 0.02


def test_pieces_are_joined_across_their_narrowest_gaps():
    vertices, faces = potato(1)
    offsets = np.array([0, 6, 13, 40, 47])
    mesh = cleaned(
        np.vstack([vertices + np.array([offset, 0, 0]) for offset in offsets]),
        np.vstack([faces + number * len(vertices) for number in range(5)]),
    )
    parts = np.split(mesh.vertices, 5)  # Cleaning sorts vertices by x.
    gaps = [cdist(parts[number], parts[number + 1]).min() for number in range(4)]
    starts, ends = mesh.vertices[bridges(mesh).T]
    np.testing.assert_allclose(np.linalg.norm(starts - ends, axis=1), gaps)
    assert all(np.isfinite(values).all() for values in intrinsics(mesh))


def test_one_triangle_is_enough():
    embedding, signatures = by_corner([[0, 0, 0], [3, 0, 0], [0, 4, 0]], [[0, 1, 2]])
    np.testing.assert_allclose(pdist(embedding), np.array([3, 4, 5]) / np.sqrt(6))
    assert (embedding.shape, signatures.shape) == ((3, 8), (3, 300))
    assert np.isfinite(signatures).all()


def test_a_mesh_with_no_area_is_refused():
    with pytest.raises(InputError, match="no surface"):
        cleaned([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [[0, 1, 2]])
