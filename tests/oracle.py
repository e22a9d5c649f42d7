"""The ops as their definitions read, in plain NumPy. Slow, and independent of every backend."""

import numpy as np


def valid_clouds(xyz, lengths):
    return list(xyz) if lengths is None else [cloud[: max(n, 0)] for cloud, n in zip(xyz, lengths, strict=True)]


def squared_distances(cloud, point):
    total = np.zeros(len(cloud), np.float32)
    with np.errstate(over="ignore"):
        for axis in range(cloud.shape[1]):
            difference = cloud[:, axis] - point[axis]
            total = total + difference * difference
    return total


def farthest_point_sample(npoint, xyz, lengths=None):
    idx = np.zeros((len(xyz), npoint), np.int32)
    for b, cloud in enumerate(valid_clouds(xyz, lengths)):
        nearest = np.full(len(cloud), np.inf, np.float32)
        for sample in range(min(npoint, len(cloud))):
            idx[b, sample] = chosen = nearest.argmax()
            nearest = np.minimum(nearest, squared_distances(cloud, cloud[chosen]))
            nearest[chosen] = -1
    return idx


def query_ball_point(radius, nsample, xyz, new_xyz, lengths=None):
    idx = np.zeros((*new_xyz.shape[:2], nsample), np.int32)
    count = np.zeros(new_xyz.shape[:2], np.int32)
    for b, cloud in enumerate(valid_clouds(xyz, lengths)):
        for m, query in enumerate(new_xyz[b]):
            hits = np.flatnonzero(squared_distances(cloud, query) < np.float32(radius) * np.float32(radius))
            count[b, m] = found = min(len(hits), nsample)
            if found:
                idx[b, m] = hits[0]
                idx[b, m, :found] = hits[:found]
    return idx, count


def knn_point(k, xyz, new_xyz, lengths=None):
    distances = np.full((*new_xyz.shape[:2], k), np.inf, np.float32)
    idx = np.zeros(distances.shape, np.int32)
    for b, cloud in enumerate(valid_clouds(xyz, lengths)):
        for m, query in enumerate(new_xyz[b]):
            to_all = squared_distances(cloud, query)
            nearest = np.argsort(to_all, kind="stable")[:k]
            nearest = nearest[np.isfinite(to_all[nearest])]
            if len(nearest):
                idx[b, m] = nearest[0]
                idx[b, m, : len(nearest)] = nearest
                distances[b, m, : len(nearest)] = to_all[nearest]
    return distances, idx


def group_point(points, idx):
    return np.stack([cloud[rows] for cloud, rows in zip(points, idx, strict=True)])


def three_interpolate(points, idx, weight):
    return (group_point(points, idx).astype(np.float64) * weight[..., None]).sum(axis=2)
