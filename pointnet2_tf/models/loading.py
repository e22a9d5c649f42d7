"""Opens stored models."""

import json
import zipfile
from pathlib import Path

import keras

from pointnet2_tf.errors import InputError
from pointnet2_tf.models.trained import TrainedModel, check_format_version

MODEL_FILE = "model.keras"


def model_file(source: str | Path) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        if not (path / MODEL_FILE).is_file():
            raise InputError(
                f"{path} holds no {MODEL_FILE}. If its training stopped early, run that command again"
            )
        return path / MODEL_FILE
    if not path.exists():
        raise InputError(f"{path} does not exist. A model is a run folder or a .keras file")
    return path


def load(source: str | Path) -> TrainedModel:
    """The trained model of a run folder or a `.keras` file. Loading runs no code from the file."""
    path = model_file(source)
    try:
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))
        if config.get("registered_name") != keras.saving.get_registered_name(TrainedModel):
            raise InputError(
                f"{path} is not a trained pointnet2-tf model. Open it with `keras.saving.load_model`"
            )
        check_format_version(config["config"]["format_version"], str(path))
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, OSError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a whole .keras file: {str(error).splitlines()[0]}") from error
