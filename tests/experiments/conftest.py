import numpy as np
import pytest

from pointnet2_tf import cli


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `pointnet2` in an empty folder, and returns its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        return cli.main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """Level plates and upright rods of 64 points: four of each to train on, and four to test on."""
    root, random = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0)
    for name, sides in (("plate", [1, 1, 0]), ("rod", [0, 0, 1])):
        for split in ("train", "test"):
            (root / name / split).mkdir(parents=True)
            for number in range(4):
                np.save(root / name / split / f"{number}.npy", random.random((64, 3)) * sides)
    return root


@pytest.fixture(scope="session")
def save_model(tmp_path_factory):
    """Saves an untrained model with one small level, after `adjust` has had its network."""
    import keras

    from pointnet2_tf import models

    def save(name, class_names=("plate", "rod"), adjust=None, **metadata):
        keras.utils.set_random_seed(0)
        level = {"npoint": 16, "radius": 0.5, "nsample": 32, "mlp": [4]}
        table = {"name": "ssg", "levels": [level], "head": [8], "dropout": 0.0}
        if metadata.get("task") == "sem_seg":
            network = models.scene_segmenter(table | {"propagation": [[8]]}, len(class_names))
        else:
            network = models.classifier(table | {"global": [8]}, len(class_names))
        network.build((None, None, 3))
        if adjust:
            adjust(network)
        path = tmp_path_factory.mktemp("model") / f"{name}.keras"
        models.TrainedModel(network, models.Metadata(class_names, num_point=64, **metadata)).save(path)
        return path

    return save
