import functools
import hashlib
import http.server
import threading

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw
from scipy.spatial.distance import cdist

from pointnet2_tf.data import digits
from pointnet2_tf.data.cache import cache_folder
from pointnet2_tf.data.clouds import Clouds
from pointnet2_tf.data.digits import is_digits, load_digits, pad_with_jitter, read_digit

IMAGES = np.zeros((2, 28, 28), np.uint8)
IMAGES[0, 0, 0], IMAGES[0, 27, 14], IMAGES[0, 5, 5] = 255, 128, 127
IMAGES[1, 4:24, 13:16] = 253


@pytest.fixture(autouse=True)
def no_real_address(monkeypatch, tmp_path):
    monkeypatch.setattr(digits, "URL", "")
    monkeypatch.chdir(tmp_path)


def save(path, **changes):
    arrays = {"x_train": IMAGES, "y_train": [7, 1], "x_test": IMAGES[1:], "y_test": [1]} | changes
    path.parent.mkdir(exist_ok=True)
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


@pytest.mark.parametrize("images", [IMAGES, IMAGES / 255, IMAGES[..., None]])
def test_pixels_above_half_become_upright_points(tmp_path, images):
    dataset = load_digits(save(tmp_path / "mnist.npz", x_train=images))
    np.testing.assert_allclose(dataset.train[0], np.array([[-27, 27], [1, -27]]) / 28)
    assert (dataset.train.sizes.tolist(), dataset.train.labels.tolist()) == ([2, 60], [7, 1])
    np.testing.assert_array_equal(dataset.test[0], dataset.train[1])
    assert len(load_digits(tmp_path, splits=["test"]).train) == 0


def test_what_counts_as_digits(tmp_path):
    assert is_digits("mnist")
    (tmp_path / "mnist").mkdir()
    np.savez(tmp_path / "cloud.npz", points=np.eye(3))
    assert not any(map(is_digits, ["mnist", "cloud.npz", "absent", None]))
    save(tmp_path / "mnist/mnist.npz")
    assert all(map(is_digits, ["mnist", "mnist/mnist.npz", save(tmp_path / "mine.npz")]))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"y_test": None}, "lacks x_test or y_test"),
        ({"y_train": np.array([7, None])}, "plain arrays"),
        ({"y_train": [7, 10]}, "y_train is out of range"),
        ({"x_train": IMAGES.reshape(2, -1)}, "shape=(2, 784)"),
        ({"x_test": IMAGES[:1] * 0}, "image 0 of x_test"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, refusal, changes, cause):
    assert cause in refusal(load_digits, save(tmp_path / "mnist.npz", **changes))


def test_the_download_is_checked_and_made_once(tmp_path, monkeypatch, refusal):
    served = save(tmp_path / "site/mnist.npz")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served.parent)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(digits, "URL", f"http://127.0.0.1:{server.server_port}/mnist.npz")
        assert "wrong checksum" in refusal(load_digits, "mnist")
        assert not list(cache_folder().rglob("*.npz"))
        monkeypatch.setattr(digits, "SHA256", hashlib.sha256(served.read_bytes()).hexdigest())
        assert len(load_digits("mnist").train) == 2
        served.unlink()
        assert len(load_digits("mnist").train) == 2
        (cache_folder() / "downloads/mnist.npz").unlink()
        assert "HTTP status 404" in refusal(load_digits, "mnist")
        server.shutdown()


def test_padding_adds_jittered_copies():
    few, many = np.float32([[0, 0], [1, 1]]), np.arange(2000, dtype=np.float32).reshape(-1, 2)
    clouds = Clouds.from_arrays([few, many], [3, 4])
    padded = pad_with_jitter(clouds, 512, 0)
    assert (padded.sizes.tolist(), padded.labels.tolist()) == ([512, 512], [3, 4])
    np.testing.assert_array_equal(padded[0][:2], few)
    jitter = padded[0] - padded[0].round()
    assert np.abs(jitter).max() <= 0.03 + 1e-6
    assert jitter.std() == pytest.approx(0.01, rel=0.1)
    assert padded[0].mean() == pytest.approx(0.5, abs=0.1)
    assert len(set(map(tuple, padded[1])) & set(map(tuple, many))) == 512
    np.testing.assert_array_equal(pad_with_jitter(clouds, 512, 0).rows, padded.rows)


@pytest.mark.parametrize("style", ["plain", "inverted", "colour", "16 bits", "transparent"])
def test_an_image_of_the_data_set_gives_its_points(tmp_path, style):
    pixels = {
        "plain": IMAGES[0],
        "inverted": 255 - IMAGES[0],
        "colour": np.dstack([IMAGES[0]] * 3),
        "16 bits": IMAGES[0].astype(np.uint16) * 257,
        "transparent": np.dstack([0 * IMAGES[0], IMAGES[0]]),
    }
    Image.fromarray(pixels[style]).save("digit.png")
    np.testing.assert_array_equal(read_digit("digit.png"), load_digits(save(tmp_path / "mnist.npz")).train[0])


def test_a_photograph_is_framed_like_the_data_set():
    photograph = Image.new("L", (900, 600), 190)
    pen = ImageDraw.Draw(photograph)
    pen.line([(100, 100), (250, 100), (150, 400)], fill=60, width=4)
    pen.ellipse([800, 500, 803, 503], fill=40)
    upside_down = Image.Exif()
    upside_down[ExifTags.Base.Orientation] = 3
    photograph.rotate(180).save("seven.JPG", exif=upside_down)
    points = read_digit("seven.JPG")
    assert 50 < len(points) < 110
    assert np.ptp(points[:, 1]) == pytest.approx(19 / 14, abs=0.08)
    assert np.abs(points.mean(axis=0)).max() < 0.1
    assert np.ptp(points[points[:, 1] > 0.3, 0]) > 2 * np.ptp(points[points[:, 1] < -0.3, 0])


def test_bad_images_are_refused(tmp_path, refusal):
    Image.new("L", (50, 50), 255).save("blank.png")
    (tmp_path / "text.png").write_text("seven")
    assert "blank.png: is blank" in refusal(read_digit, "blank.png")
    assert "not a PNG or JPEG" in refusal(read_digit, "text.png")
    assert "absent.png cannot be read" in refusal(read_digit, "absent.png")


def test_real_digits_survive_enlarging(shared_data):
    clouds = load_digits(shared_data / "mnist", splits=["train"]).train
    assert len(clouds) == 60000
    with np.load(shared_data / "mnist/mnist.npz") as archive:
        images = archive["x_train"][:20]
    for image, points in zip(images, clouds, strict=False):
        Image.fromarray(255 - image).resize((200, 200), Image.Resampling.BICUBIC).save("large.png")
        distances = cdist(read_digit("large.png"), points)
        assert max(distances.min(axis=0).mean(), distances.min(axis=1).mean()) < 1 / 28  # Half a pixel.
