"""The paper's networks (appendix B.1) as plain tables.

- `stem`: an MLP on each point, before anything else.
- `levels`: the arguments of each set abstraction. `radii` makes it multi-scale, `raw_mlp` multi-resolution.
- `global`: the MLP that pools the last level, and `raw_global` one that pools the input points beside it.
- `propagation`: the MLP of each feature propagation, coarsest first. With `skip_xyz`, the last one sees the
  coordinates as well as the input features.
- `head`: the last hidden layers, each followed by `dropout`.
"""

from typing import Any

Architecture = dict[str, Any]


def _ssg(npoint: int, radius: float, nsample: int, mlp: list[int]) -> Architecture:
    return {"npoint": npoint, "radius": radius, "nsample": nsample, "mlp": mlp}


def _msg(npoint: int, *scales: tuple[float, int, list[int]]) -> Architecture:
    radii, nsamples, mlps = map(list, zip(*scales, strict=True))
    return {"npoint": npoint, "radii": radii, "nsamples": nsamples, "mlps": mlps}


def _mrg(level: Architecture, raw_nsample: int, raw_mlp: list[int]) -> Architecture:
    return level | {"raw_nsample": raw_nsample, "raw_mlp": raw_mlp}


_GLOBAL = {"global": [256, 512, 1024]}
_CLASS_HEAD = {"head": [512, 256], "dropout": 0.5}
_POINT_HEAD = {"head": [128, 128], "dropout": 0.5}

CLASSIFIERS: dict[str, Architecture] = {
    "ssg": {
        "levels": [_ssg(512, 0.2, 32, [64, 64, 128]), _ssg(128, 0.4, 64, [128, 128, 256])],
        **_GLOBAL,
        **_CLASS_HEAD,
    },
    "msg": {
        "levels": [
            _msg(512, (0.1, 16, [32, 32, 64]), (0.2, 32, [64, 64, 128]), (0.4, 128, [64, 96, 128])),
            _msg(128, (0.2, 32, [64, 64, 128]), (0.4, 64, [128, 128, 256]), (0.8, 128, [128, 128, 256])),
        ],
        **_GLOBAL,
        **_CLASS_HEAD,
    },
    "mrg": {
        "levels": [
            _ssg(512, 0.2, 32, [64, 64, 128]),
            _mrg(_ssg(64, 0.4, 64, [128, 128, 256]), 128, [64, 128, 256]),
        ],
        "raw_global": [64, 128, 256, 512],
        **_GLOBAL,
        **_CLASS_HEAD,
    },
    "pointnet": {"levels": [], "global": [64, 64, 64, 128, 1024], **_CLASS_HEAD},
}

_POINTNET_SEGMENTER = {
    "stem": [64, 64],
    "levels": [],
    "global": [64, 128, 1024],
    "propagation": [[512, 256]],
    **_POINT_HEAD,
}
_PART_DECODER = {
    **_GLOBAL,
    "propagation": [[256, 256], [256, 128], [128, 128]],
    "skip_xyz": True,
    **_POINT_HEAD,
}

PART_SEGMENTERS: dict[str, Architecture] = {
    "ssg": {
        "levels": [_ssg(512, 0.2, 64, [64, 64, 128]), _ssg(128, 0.4, 64, [128, 128, 256])],
        **_PART_DECODER,
    },
    "msg": {
        "levels": [
            _msg(512, (0.1, 32, [32, 32, 64]), (0.2, 64, [64, 64, 128]), (0.4, 128, [64, 96, 128])),
            _msg(128, (0.4, 64, [128, 128, 256]), (0.8, 128, [128, 196, 256])),
        ],
        **_PART_DECODER,
    },
    "pointnet": _POINTNET_SEGMENTER,
}

_SCENE_LEVELS = [
    _ssg(1024, 0.1, 32, [32, 32, 64]),
    _ssg(256, 0.2, 32, [64, 64, 128]),
    _ssg(64, 0.4, 32, [128, 128, 256]),
    _ssg(16, 0.8, 32, [256, 256, 512]),
]
_SCENE_DECODER = {"propagation": [[256, 256], [256, 256], [256, 128], [128, 128]], **_POINT_HEAD}

# The authors describe no MSG or MRG network for scenes. These are reconstructions on the same four levels.
SCENE_SEGMENTERS: dict[str, Architecture] = {
    "ssg": {"levels": _SCENE_LEVELS, **_SCENE_DECODER},
    "msg": {
        "levels": [
            _msg(
                level["npoint"],
                (level["radius"] / 2, 16, [width // 2 for width in level["mlp"]]),
                (level["radius"], 32, level["mlp"]),
            )
            for level in _SCENE_LEVELS
        ],
        **_SCENE_DECODER,
    },
    "mrg": {
        "levels": [_SCENE_LEVELS[0], *(_mrg(level, 64, [32, 64, 128]) for level in _SCENE_LEVELS[1:])],
        **_SCENE_DECODER,
    },
    "pointnet": _POINTNET_SEGMENTER,
}
