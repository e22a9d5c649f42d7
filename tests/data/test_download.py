import hashlib
import http.server
import io
import threading
import zipfile

import pytest

from pointnet2_tf.data import download
from pointnet2_tf.data.cache import cache_folder
from pointnet2_tf.data.shapes import load_shapes


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(f"{download.RELEASE}/{name}", content)
    return buffer.getvalue()


@pytest.fixture
def members(tmp_path, write_shard, monkeypatch):
    shards = {}
    for name in ("ply_data_train0.h5", "ply_data_test0.h5"):
        write_shard(name, [0, 39], points=2048)
        shards[name] = (tmp_path / "data" / name).read_bytes()
    monkeypatch.setattr(download, "SHARD_MD5", {name: hashlib.md5(shards[name]).hexdigest() for name in shards})
    monkeypatch.chdir(tmp_path)
    return shards | {"shape_names.txt": "\n".join(f"class{number}" for number in range(40))}


@pytest.fixture
def mirrors(members, monkeypatch):
    """Points the download at the named pages of a loopback server, and returns the list of requests."""
    good = zipped(members)
    pages = {
        "good": good,
        "cut": good,
        "flipped": good[:5000] + bytes([good[5000] ^ 1]) + good[5001:],
        "altered": zipped(members | {"ply_data_test0.h5": b"other"}),
        "partial": zipped({"shape_names.txt": "a"}),
        "page": b"<html>Sign in</html>",
    }
    requested = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested.append(name := self.path[1:])
            if name not in pages:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(pages[name])))
            self.end_headers()
            self.wfile.write(pages[name][: 1000 if name == "cut" else None])

        def log_message(self, *arguments):
            pass

    def use(*names):
        urls = tuple(f"http://127.0.0.1:{server.server_port}/{name}" for name in names)
        monkeypatch.setattr(download, "MIRRORS", urls)
        return requested

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield use
        server.shutdown()


def downloaded_files():
    return sorted(path.name for path in cache_folder().glob("downloads/**/[!.]*") if path.is_file())


def test_the_first_sound_mirror_is_used_once(mirrors, members):
    requested = mirrors("cut", "altered", "good", "page")
    for _ in range(2):
        dataset = load_shapes("modelnet40")
        assert (dataset.up_axis, dataset.train.sizes.tolist()) == ("y", [1024, 1024])
    assert requested == ["cut", "altered", "good"]
    assert downloaded_files() == sorted(members)
    (download.modelnet40() / "ply_data_test0.h5").unlink()
    assert load_shapes("modelnet40").made_split is None


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("absent", "HTTP status 404"),
        ("cut", "cut off"),
        ("flipped", "not a whole zip"),
        ("altered", "ply_data_test0.h5 has the wrong checksum"),
        ("partial", "lacks ply_data_train0.h5"),
        ("page", "not a whole zip"),
    ],
)
def test_a_bad_download_is_never_used_and_a_zip_put_in_its_place_is(mirrors, members, refusal, page, cause):
    requested = mirrors(page)
    message = refusal(load_shapes, "modelnet40")
    by_hand = cache_folder() / "downloads" / f"{download.RELEASE}.zip"
    assert cause in message and message.endswith(str(by_hand))
    assert downloaded_files() == []
    by_hand.write_bytes(zipped(members))
    assert len(load_shapes("modelnet40").test) == 2
    assert requested == [page]


def test_only_known_members_are_unpacked_within_a_size_limit(members, refusal, monkeypatch):
    by_hand = cache_folder() / "downloads" / f"{download.RELEASE}.zip"
    by_hand.parent.mkdir()
    by_hand.write_bytes(zipped(members | {"../../outside.txt": "x"}))
    with monkeypatch.context() as patch:
        patch.setattr(download, "MAX_BYTES", 1000)
        assert f"{by_hand} cannot be used: it is too large" in refusal(load_shapes, "modelnet40")
    download.modelnet40()
    assert downloaded_files() == sorted([*members, by_hand.name])
    assert not list(cache_folder().rglob("outside.txt"))


def test_a_folder_of_that_name_wins(mirrors, write_clouds, tmp_path):
    requested = mirrors("good")
    write_clouds("modelnet40/a/1.npy").joinpath("modelnet40").rename(tmp_path / "modelnet40")
    assert (load_shapes("modelnet40").class_names, requested) == (("a",), [])
