"""Handwritten digits as sets of 2-D points, one for each inked pixel."""

import hashlib
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import requests
from PIL import Image, ImageOps
from scipy import ndimage

from pointnet2_tf.data import cache, download
from pointnet2_tf.data.clouds import Clouds, Dataset, checked_labels
from pointnet2_tf.data.loading import SPLITS, check_arguments
from pointnet2_tf.errors import InputError
from pointnet2_tf.files import replacing

NAME = "mnist"
FILE_NAME = "mnist.npz"
URL = f"https://storage.googleapis.com/tensorflow/tf-keras-datasets/{FILE_NAME}"
SHA256 = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
MAX_BYTES = 2**24  # The file has 11 MB.

CLASS_NAMES = tuple("0123456789")
IMAGE_SUFFIXES = (".jpeg", ".jpg", ".png")
JITTER_SIGMA, JITTER_CLIP = 0.01, 0.03

# MNIST fits each digit in a box, and puts its centre of mass in the middle of a larger frame.
_FRAME, _BOX, _STROKE = 28, 20, 2
_LEAST_CONTRAST = 0.1
_WORKING_SIZE = (1024, 1024)
_DAMAGE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error)


def is_digits(source: str | Path | None) -> bool:
    """Whether `source` is for `load_digits`: "mnist", a `mnist.npz`, or a folder that holds one."""
    if source is None:
        return False
    path = _archive(source)
    if path is None or (path.name.lower() == FILE_NAME and path.is_file()):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return "x_train.npy" in archive.namelist()
    except _DAMAGE:
        return False


def load_digits(source: str | Path, *, splits: Sequence[str] = SPLITS) -> Dataset:
    """Loads MNIST, or any archive in Keras's layout, as float32 clouds `(n,2)` of differing sizes.

    Args:
        source: an archive, a folder that holds `mnist.npz`, or "mnist" for the download.
        splits: which of "train" and "test" to load.

    Example:
        >>> digits = load_digits("mnist")
        >>> len(digits.train), digits.train[0].shape
        (60000, (111, 2))
    """
    check_arguments((), splits, ())
    path = _archive(source) or _downloaded()
    clouds = {split: _read_split(path, split) if split in splits else Clouds.empty(2) for split in SPLITS}
    counts = " and ".join(f"{len(clouds[split]):,} {split}" for split in SPLITS if split in splits)
    return Dataset(
        clouds["train"],
        clouds["test"],
        class_names=CLASS_NAMES,
        features=(),
        up_axis="y",
        description=f"Found digits in {path}: {counts} images, read as 2-D points",
        made_split=None,
        fingerprint=hashlib.sha256(path.read_bytes()).hexdigest()[:16],
    )


def pad_with_jitter(clouds: Clouds, count: int = 512, seed: int = 0) -> Clouds:
    """Brings every cloud to `count` points as the paper does: its own, then jittered copies of them.

    A cloud that has more keeps a random `count` of them.

    >>> pad_with_jitter(digits.train, 512)[0].shape
    (512, 2)
    """
    if count < 1:
        raise InputError(f"`count` must be positive. Received: count={count}")
    random = np.random.default_rng(seed)
    padded = random.standard_normal((len(clouds), count, clouds.width), np.float32)
    padded *= JITTER_SIGMA
    padded.clip(-JITTER_CLIP, JITTER_CLIP, out=padded)
    for rows, points in zip(padded, clouds, strict=True):
        if len(points) > count:
            rows[:] = random.permutation(points)[:count]
        else:
            rows[: len(points)] = points
            rows[len(points) :] += points.take(random.integers(len(points), size=count - len(points)), axis=0)
    return Clouds.from_rows(padded.reshape(-1, clouds.width), [count] * len(clouds), clouds.labels, clouds.names)


def read_digit(path: str | Path) -> np.ndarray:
    """Reads a PNG or JPEG of one digit, in any size and either polarity, as float32 `(n,2)`.

    An image from MNIST gives the points that `load_digits` has for it. Any other is first cropped,
    scaled and centred as MNIST's were.

    >>> read_digit("five.png").shape
    (111, 2)
    """
    brightness = _brightness(path)
    paper = np.median(np.concatenate([brightness[[0, -1]].ravel(), brightness[:, [0, -1]].ravel()]))
    dark_ink = paper - brightness.min() > brightness.max() - paper
    ink = paper - brightness if dark_ink else brightness - paper
    if ink.max() < _LEAST_CONTRAST:
        raise InputError(f"{path}: is blank, so it shows no digit")
    if ink.shape == (_FRAME, _FRAME) and ink.max() > 0.9:
        return _points(ink[None] > 0.5)[0]
    inked = _framed(ink > ink.max() / 2)
    if not inked.any():
        raise InputError(f"{path}: shows scattered marks, not one digit. Crop it to the digit")
    return _points(inked[None])[0]


def _points(inked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres `(total,2)` of the true pixels of `(n,H,W)`, with Y up, and how many each image has."""
    count, height, width = inked.shape
    rows, columns = np.indices((height, width)).reshape(2, -1)
    centres = np.column_stack([2 * columns + 1 - width, height - 1 - 2 * rows]) / max(height, width)
    images, pixels = np.divmod(np.flatnonzero(inked), height * width)
    return centres.astype(np.float32).take(pixels, axis=0), np.bincount(images, minlength=count)


def _archive(source: str | Path) -> Path | None:
    """Where the archive would lie, or None for the download."""
    path = Path(source).expanduser()
    if path.is_dir():
        return next((file for file in path.glob("*") if file.name.lower() == FILE_NAME), path / FILE_NAME)
    return None if str(source).lower() == NAME else path


def _read_split(path: Path, split: str) -> Clouds:
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            images, labels = archive[f"x_{split}"], archive[f"y_{split}"]
    except KeyError:
        raise InputError(f"{path} lacks x_{split} or y_{split}, which Keras's layout has") from None
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read as an archive of plain arrays: {error}") from None
    images = images[..., 0] if images.shape[3:] == (1,) else images
    if images.ndim != 3 or not images.size or images.dtype.kind not in "biuf":
        raise InputError(
            f"{path}: x_{split} must hold grey images with shape (count, height, width). "
            f"Received: shape={images.shape}, dtype={images.dtype}"
        )
    labels = checked_labels(labels, len(images), f"{path}: y_{split}", len(CLASS_NAMES))
    rows, sizes = _points(images > (0.5 if images.max() <= 1 else 127.5))
    if not sizes.all():
        raise InputError(f"{path}: image {sizes.argmin()} of x_{split} has no pixel above half brightness")
    return Clouds.from_rows(rows, sizes, labels, [f"{split}:{index}" for index in range(len(sizes))])


def _downloaded() -> Path:
    path = cache.cache_folder() / "downloads" / FILE_NAME
    if not path.is_file():
        with cache.writing_in(path.parent):
            if not path.is_file():
                _download(path)
    return path


def _download(path: Path) -> None:
    content = bytearray()
    try:
        with requests.get(URL, stream=True, timeout=download.TIMEOUT_SECONDS) as response:
            response.raise_for_status()
            for chunk in response.iter_content(2**18):
                content += chunk
                if len(content) > MAX_BYTES:
                    break
        cause = None if hashlib.sha256(content).hexdigest() == SHA256 else "it has the wrong checksum"
    except requests.RequestException as error:
        cause = download._cause(error)
    if cause:
        raise InputError(f"MNIST could not be downloaded ({cause}). Get {FILE_NAME} another way, and put it at {path}")
    with replacing(path) as draft:
        draft.write_bytes(content)


def _brightness(path: str | Path) -> np.ndarray:
    """`(H,W)` in 0..1, upright. What is transparent gets the shade that contrasts with the rest."""
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as file:
            image = ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, too large, or not a PNG or JPEG image"
        raise InputError(f"{path} cannot be read: {cause}") from None
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGBA").convert("LA")
    image.thumbnail(_WORKING_SIZE)
    shade, opacity = np.moveaxis(np.asarray(image) / 255, 2, 0)
    return shade * opacity + (1 - opacity) * ((shade * opacity).sum() < opacity.sum() / 2)


def _framed(inked: np.ndarray) -> np.ndarray:
    """Redraws a mask of any size as MNIST would have it."""
    # One speck far from the digit would otherwise set the crop.
    marks, _ = ndimage.label(inked, np.ones((3, 3)))
    areas = np.bincount(marks[inked])
    inked = _cropped(inked & (areas >= areas.max() / 50)[marks])

    # A pen's line is often too thin to survive the shrinking. Its width is twice its area over its outline.
    outline = sum(np.count_nonzero(np.diff(np.pad(inked, 1), axis=axis)) for axis in (0, 1)) * np.pi / 4
    growth = (_STROKE * max(inked.shape) / _BOX - 2 * inked.sum() / outline) / 2
    if growth >= 1:
        inked = _cropped(ndimage.distance_transform_edt(~np.pad(inked, int(growth))) <= growth)

    height, width = (max(round(side * _BOX / max(inked.shape)), 1) for side in inked.shape)
    box = np.asarray(Image.fromarray(inked.astype(np.float32)).resize((width, height), Image.Resampling.BOX))
    # MNIST's middle is the pixel (14, 14), half a pixel from the frame's.
    corner = np.rint(_FRAME / 2 - np.array(ndimage.center_of_mass(box)))
    top, left = np.clip(corner, 0, [_FRAME - height, _FRAME - width]).astype(int)
    frame = np.zeros((_FRAME, _FRAME), bool)
    frame[top : top + height, left : left + width] = box > 0.5
    return frame


def _cropped(inked: np.ndarray) -> np.ndarray:
    return inked[ndimage.find_objects(inked.view(np.uint8))[0]]
