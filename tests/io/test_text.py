import numpy as np
import pytest

from pointnet2_tf import io
from pointnet2_tf.errors import InputError
from pointnet2_tf.io import text as text_format

RANDOM = np.random.default_rng(0)
XYZ = np.round(RANDOM.normal(size=(12, 3)) * 30 + [665_187, 5_648_349, 0], 3)
NORMALS = RANDOM.normal(size=(12, 3))
NORMALS /= np.linalg.norm(NORMALS, axis=1, keepdims=True)
RGB = RANDOM.integers(0, 256, (12, 3))
LABELS = RANDOM.integers(0, 5, 12)


def rows(template):
    return "".join(template.format(x=x, y=y, z=z, id=at + 1) + "\n" for at, (x, y, z) in enumerate(XYZ))


SPACES, COMMAS = rows("{x} {y} {z}"), rows("{x},{y},{z}")
FORMS = {
    "spaces": SPACES,
    "aligned": rows("  {x:14.3f} {y:14.3f}\t{z:9.3f} "),
    "commas": COMMAS,
    "commas and spaces": rows("{x}, {y}, {z}"),
    "trailing comma": "x,y,z\n" + rows("{x},{y},{z},"),
    "tabs": rows("{x}\t{y}\t{z}"),
    "semicolons": rows("{x};{y};{z}"),
    "semicolons and decimal commas": rows("{x};{y};{z}").replace(".", ","),
    "spaces and decimal commas": SPACES.replace(".", ","),
    "quoted decimal commas": rows('"{x}"|"{y}"|"{z}"').replace(".", ",").replace("|", ","),
    "thousands": rows('"{x:,}","{y:,}",{z}'),
    "spaced thousands": rows("{x:_};{y:_};{z}").replace("_", "\xa0").replace(".", ","),
    "exponents": rows("{x:.12E} {y:.12E} {z:.12E}"),
    "byte-order mark": "\ufeff" + COMMAS,
    "utf-16": ("X\tY\tZ\n" + rows("{x}\t{y}\t{z}")).encode("utf-16"),
    "latin-1 title": ("Höhe über NN\n" + SPACES).encode("latin-1"),
    "crlf": SPACES.replace("\n", "\r\n"),
    "cr": SPACES.replace("\n", "\r"),
    "no last line end": SPACES.strip(),
    "blank rows": "\n,,\n" + COMMAS.replace("\n", "\n\n,,\n"),
    "title": "Scan of hall 3, 12 May 2021\n\n" + SPACES,
    "title as wide as the rows": "Hall scan two\n" + SPACES,
    "title, header and units": "Hall,,\nx,y,z\nm,m,m\n" + COMMAS,
    "count": "12\n" + SPACES,
    "comments": "# by a scanner\n" + SPACES + "# end\n",
    "cloudcompare": "//X Y Z\n12\n" + SPACES,
    "quoted header": '"X","Y","Z"\n' + COMMAS,
    "another order": "Z (m);Easting;northing\n" + rows("{z};{x};{y}"),
    "commented order": "# z y x\n" + rows("{z},{y},{x}"),
    "id": rows("{id} {x} {y} {z}"),
    "named id": "id,x,y,z\n" + rows("{id}7,{x},{y},{z}"),
    "text columns": rows('P{id},{x},{y},{z},"kerb, top",2021-05-12'),
    "unclosed quotes": rows('{x},{y},{z},"kerb'),
    "row names": '"z" "y" "x"\n' + rows('"P{id}" {z} {y} {x}'),
    "pandas": ",0,1,2\n" + rows("{id},{x},{y},{z}"),
    "pandas without index": "0,1,2\n" + COMMAS,
    "unclear extras": rows("{x} {y} {z} 0.{id} 7"),
    "stray control byte": SPACES.replace(f"{XYZ[5, 0]} ", f"{XYZ[5, 0]}\x10").replace(".", ".\x10", 1),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_points_and_takes_labels(save, form, monkeypatch):
    monkeypatch.setattr(text_format, "CHUNK_LINES", 5)
    path = save("cloud.TXT", FORMS[form])
    cloud = io.read(path)
    np.testing.assert_array_equal(cloud.xyz, XYZ)
    for labels in (LABELS, LABELS - 2):  # The second copy replaces the first one's labels.
        io.write_labels(path, path := path.with_name(f"copy of {path.name}"), labels)
        copy = io.read(path)
        np.testing.assert_array_equal(copy.xyz, XYZ)
        np.testing.assert_array_equal(copy.labels, labels)
        np.testing.assert_equal(copy.attributes, cloud.attributes)


@pytest.mark.parametrize(
    ("name", "extra", "names"),
    [
        ("a.txt", [NORMALS], ["normal"]),
        ("a.txt", [RGB], ["color"]),
        ("a.txt", [RGB, NORMALS], ["normal", "color"]),
        ("a.txt", [NORMALS, RGB], ["normal", "color"]),
        ("a.pts", [LABELS, RGB], ["color", "intensity"]),
        ("a.txt", [LABELS - 2048, RGB], ["color", "column4"]),
        ("a.txt", [RGB, LABELS], ["column4", "column5", "column6", "column7"]),
        ("a.txt", [LABELS], ["column4"]),
    ],
)
def test_headerless_columns_are_named_only_when_clear(tmp_path, name, extra, names):
    np.savetxt(tmp_path / name, np.column_stack([XYZ, *extra]))
    cloud = io.read(tmp_path / name)
    assert list(cloud.attributes) == names and cloud.labels is None
    for feature, expected in {"normal": NORMALS, "color": RGB / 255, "intensity": LABELS}.items():
        if feature in names:
            np.testing.assert_allclose(cloud.attributes[feature], expected, atol=1e-7)
    if "column4" in names:
        with pytest.raises(InputError, match=r"a\.txt: has no `intensity`.*--columns"):
            cloud.columns(["intensity"])


def test_shapenet_part_rows(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.column_stack([XYZ, NORMALS, LABELS]), "%.6f")
    np.testing.assert_array_equal(io.read(tmp_path / "a.txt").labels, LABELS)


def test_columns_name_a_file_but_never_move_named_axes(save):
    names = ["label", "x", "y", "z"]
    for text in (
        rows("4 {x} {y} {z}"),
        "kind x y z\n" + rows("4 {x} {y} {z}"),
        "z y x class\n" + rows("{z} {y} {x} 4"),
    ):
        cloud = io.read(save("a.txt", text), columns=names)
        assert np.array_equal(cloud.xyz, XYZ) and set(cloud.labels) == {4}
    with pytest.raises(InputError, match="has 3 columns of numbers, but --columns names 4"):
        io.read(save("a.txt", SPACES), columns=names)


def test_a_labelled_copy_keeps_the_other_lines(save):
    source = save("a.csv", 'Hall\r\nx;y;z;note\r\n1,50;2;3;"a;b"\r\n\r\n;2;3;lost\r\n4;5;6;c\r\n')
    assert io.read(source).rows.tolist() == [0, 2]
    io.write_labels(source, source.with_name("b.csv"), [7, 8])
    expected = 'Hall\r\nx;y;z;note;label\r\n1,50;2;3;"a;b";7\r\n\r\n;2;3;lost;0\r\n4;5;6;c;8\r\n'
    assert source.with_name("b.csv").read_bytes() == expected.encode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (rows("{id}0 {x} {y} {z}"), "ambiguous.*--columns"),
        (rows("{id} {y} {z} 2"), "ambiguous.*--columns"),
        (rows("3 {x} {y} {z}"), "ambiguous.*--columns"),
        ("intensity,a,b,c\n" + rows("0.5,{x},{y},{z}"), "ambiguous.*--columns"),
        ("1,50,2,05,3,25\n4,75,5,10,6,00\n", "ambiguous.*decimals"),
        ("1,234;2.5;3\n", "decimal mark is ambiguous"),
        ("lat,lon,height\n" + COMMAS, "project them"),
        (rows("{x},,{z},0.5"), "ambiguous.*--columns"),
        (rows("{x},{y},(1.5),0.5"), r"line 1 has '\(1.5\)'"),
        ("1 2\n3 4\n", "numbers for x, y and z"),
        ("x y z\n", "has no points"),
        ("nan nan nan\n", "no point with finite"),
        ("13\n" + SPACES, "truncated: it promises 13 points but holds 12"),
        (SPACES + "1.5 2", "truncated: line 13 has 2 columns"),
        (SPACES + "1 2 3 4\n", "line 13 has 4 columns"),
        (SPACES + "1 two 3\n", "line 13 has 'two'"),
        ("1 two 3\n" + SPACES, "line 1 is not a row"),
    ],
)
def test_refusals(save, text, cause):
    with pytest.raises(InputError, match=rf"a\.txt: .*{cause}"):
        io.read(save("a.txt", text))
