import os
import subprocess
import sys

import laspy
import numpy as np
import pypcd4
import pytest
from clouds.point_samples import PLY_FORMATS, POINTS, SAMPLES, SHADES, npy, ply_faces
from scipy.spatial.transform import Rotation

from inlier import InputError
from inlier.io import read_points, write_points

LABELS = np.arange(9) - 1
TURN = np.block([[Rotation.from_rotvec([0.3, -1, 2]).as_matrix(), np.array([[1], [2], [-1]])], [0, 0, 0, 1]])
TO_UTM = np.block([[TURN[:3, :3], np.array([[5e5], [4e6], [100]])], [0, 0, 0, 1]])


@pytest.fixture
def saved(tmp_path):
    def save(name, content=None):
        (tmp_path / name).write_bytes(SAMPLES[name] if content is None else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_is_read_and_keeps_its_other_fields_when_labelled(saved, name):
    source = saved(name)
    points = read_points(source)
    assert points.dtype == np.float64
    assert points == pytest.approx(POINTS, abs=1e-7)

    copy, as_pcd = source.with_stem("copy"), source.with_name("other.pcd")
    write_points(copy, source, labels=LABELS)
    assert np.array_equal(read_points(copy), points)
    write_points(as_pcd, copy)
    fields = pypcd4.PointCloud.from_path(as_pcd).pc_data
    columns = [fields[field].tolist() for field in fields.dtype.names]
    assert SHADES.tolist() in columns
    if name == "kitti.bin":
        assert np.fromfile(copy.with_suffix(".label"), "<u4").tolist() == (LABELS + 1).tolist()
    else:
        assert columns[-1] == LABELS.tolist()


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("matrix", [TURN, TO_UTM], ids=["near", "far"])
def test_moving_loses_no_precision(saved, name, matrix):
    source = saved(name)
    if name == "kitti.bin" and matrix is TO_UTM:
        with pytest.raises(InputError, match="would be lost"):
            write_points(source.with_stem("moved"), source, matrix=matrix)
        return
    write_points(source.with_stem("moved"), source, matrix=matrix)
    assert read_points(source.with_stem("moved")) == pytest.approx(POINTS @ matrix[:3, :3].T + matrix[:3, 3], abs=5e-7)


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".npy", ".xyz", ".csv", ".parquet"])
@pytest.mark.parametrize("name", ["binary_big_endian.ply", "new.las", "named.csv", "kitti.bin"])
def test_formats_convert(saved, name, suffix):
    source = saved(name)
    write_points(source.with_name("copy" + suffix), source, labels=LABELS)
    assert read_points(source.with_name("copy" + suffix)) == pytest.approx(POINTS, abs=2e-7)


@pytest.mark.parametrize("form", PLY_FORMATS)
def test_a_mesh_keeps_its_faces_comments_and_types(saved, form):
    source = saved(f"{form}.ply")
    write_points(source.with_stem("copy"), source, labels=LABELS, matrix=TURN)
    written = source.with_stem("copy").read_bytes()
    assert written.endswith(ply_faces(form))
    assert written.startswith(SAMPLES[source.name].split(b"property float32")[0])
    assert b"property float z\nproperty int label\nelement face 2\n" in written


def test_names_and_comments_in_any_alphabet_are_kept(saved):
    content = SAMPLES["ascii.ply"].replace(b"red", "цвет".encode()).replace(b"rig 2", "Gerät".encode("cp1252"))
    source = saved("foreign.ply", content)
    write_points(source.with_stem("copy"), source)
    write_points(source.with_suffix(".csv"), source)
    assert source.with_stem("copy").read_bytes().startswith(content.split(b"property float32")[0])
    assert source.with_suffix(".csv").read_text("utf-8").startswith("цвет,x,y,z")


def test_lists_on_vertices_are_kept(saved):
    source = saved("ascii-lists.ply")
    write_points(source.with_stem("copy"), source, labels=LABELS)
    text = source.with_stem("copy").read_text()
    assert "property int label\nproperty list uint8 int16 views\nend_header\n3 0 1 2\n" in text
    assert text.splitlines()[-1].split()[-4:] == ["7", "2", "0", "1"]


def test_text_keeps_more_digits_than_its_declared_type(saved):
    header = b"ply\nformat ascii 1.0\nelement vertex 1\nproperty float x\nproperty float y\nproperty float z\n"
    source = saved("utm.ply", b"\xef\xbb\xbf" + header + b"end_header\n\n 512345.678\t4012345.679  nan")
    write_points(source.with_stem("copy"), source, labels=[3])
    assert source.with_stem("copy").read_bytes().endswith(b"\n512345.678 4012345.679 nan 3\n")


def test_pcd_keeps_its_shape_and_wide_fields_and_turns_its_normals_and_viewpoint(saved):
    header = (
        "FIELDS x y z _ normal_x normal_y normal_z pair label _\r\nSIZE 4 4 4 1 4 4 4 2 4 1\r\n"
        "TYPE F F F U F F F I U U\r\nCOUNT 1 1 1 2 1 1 1 2 1 1\r\nWIDTH 1\r\nHEIGHT 2\r\nDATA ascii\r\n"
        "1 2 3 0 0 0 0 1 -5 6 20 0\r\nnan nan nan 0 0 1 0 0 7 8 21 0\r\n"
    )
    source = saved("organised.pcd", header.encode())
    assert write_points(source.with_stem("copy"), source, labels=[0, -1], matrix=TURN) == "label_2"
    copy = pypcd4.PointCloud.from_path(source.with_stem("copy"))
    assert (copy.metadata.width, copy.metadata.height) == (1, 2)
    assert copy.numpy()[:, 6:].tolist() == [[-5, 6, 20, 0], [7, 8, 21, -1]]
    assert copy.numpy()[:, 3:6] == pytest.approx(TURN[:3, [2, 0]].T)
    assert copy.metadata.viewpoint[:3] == pytest.approx(TURN[:3, 3])
    assert Rotation.from_quat(copy.metadata.viewpoint[3:], scalar_first=True).as_matrix() == pytest.approx(TURN[:3, :3])


def test_a_table_keeps_its_cells_as_typed(saved):
    source = saved("survey.csv", b"Point;Easting;Northing;Height;Code\n007;1,5;2,25;3,0;kerb\n009;2,5;1,0;0,5;tree\n")
    shift = np.eye(4) + np.eye(4, k=3)
    write_points(source.with_stem("moved"), source, matrix=shift, labels=[0, -1])
    assert source.with_stem("moved").read_text().splitlines()[1] == "007;2,5;2,25;3,0;kerb;0"


def test_real_files_equal_other_readers_and_survive_labelling(data, tmp_path):
    scene = data / "clouds/table/learn0.pcd"
    original = pypcd4.PointCloud.from_path(scene)
    assert np.array_equal(read_points(scene), original.numpy(("x", "y", "z")), equal_nan=True)
    write_points(tmp_path / "scene.pcd", scene, labels=np.zeros(original.points, int))
    copy = pypcd4.PointCloud.from_path(tmp_path / "scene.pcd")
    assert all(copy.pc_data[name].tobytes() == original.pc_data[name].tobytes() for name in original.fields)
    assert (copy.metadata.data, copy.metadata.height) == (original.metadata.data, 480)

    for tile in (data / "clouds/las").glob("*.las"):
        original = laspy.read(tile)
        assert np.array_equal(read_points(tile), original.xyz)
        write_points(tmp_path / "tile.laz", tile, labels=np.arange(len(original)))
        copy = laspy.read(tmp_path / "tile.laz", laz_backend=laspy.LazBackend.Lazrs)
        assert all(np.array_equal(copy[name], original[name]) for name in original.point_format.dimension_names)
        assert np.array_equal(copy.xyz, original.xyz)
        assert np.array_equal(copy.label, np.arange(len(original)))
        assert {vlr.record_id for vlr in copy.vlrs} >= {vlr.record_id for vlr in original.vlrs}


def test_las_keeps_the_records_after_its_points(saved):
    source = saved("new.laz")
    write_points(source.with_stem("copy"), source, labels=LABELS)
    assert laspy.read(source.with_stem("copy"), laz_backend=laspy.LazBackend.Lazrs).evlrs[0].record_data == b"def"


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".laz", ".npy"])
def test_no_points_is_a_valid_cloud(tmp_path, suffix):
    write_points(tmp_path / f"none{suffix}", np.empty((0, 3)))
    assert read_points(tmp_path / f"none{suffix}").shape == (0, 3)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.ply", SAMPLES["ascii.ply"].replace(b"vertex 9", b"vertex 999999999999"), "cut short"),
        ("a.ply", SAMPLES["binary_big_endian.ply"].replace(b"face 2", b"face 999999999"), "cut short"),
        ("a.ply", SAMPLES["ascii.ply"].replace(b"float z", b"float w"), "x, y and z"),
        ("a.ply", SAMPLES["ascii.ply"].replace(b"vertex 9", b"vertex 10"), "cut short"),
        ("a.ply", SAMPLES["ascii.ply"].replace(b"\n201 ", b"\nred "), "do not match"),
        ("a.ply", SAMPLES["ascii.ply"].replace(b"\n", b"\r"), "CR alone"),
        ("a.pcd", b"", "empty"),
        ("a.ply", b"<html>", "begin with"),
        ("a.pcd", SAMPLES["binary.pcd"].replace(b"POINTS 9", b"POINTS 9999999999"), "cut short"),
        ("a.pcd", SAMPLES["binary_compressed.pcd"].replace(b"POINTS 9", b"POINTS 99999999"), "cut short"),
        ("a.pcd", SAMPLES["ascii.pcd"].replace(b"POINTS 9", b"POINTS 8"), "more rows"),
        ("a.las", SAMPLES["old.las"][:-1], "cut short"),
        ("a.laz", SAMPLES["old.laz"][:107] + b"\xff" * 4 + SAMPLES["old.laz"][111:], "cut short"),
        ("a.npy", SAMPLES["plain.npy"].replace(b"(9, 4), }       ", b"(99999999, 4), }"), "cut short"),
        ("a.npy", npy(np.zeros((3, 500))), "transpose"),
        ("a.npy", npy(np.zeros((5, 3), object)), "numbers"),
        ("a.bin", bytes(20), "multiple of 16"),
        ("a.xyz", b"1 0.5 0.1 0.2\n2 0.3 0.7 0.1\n3 0.4 0.6 0.9\n", "row number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_the_cause(saved, name, content, message):
    with pytest.raises(InputError, match=message):
        read_points(saved(name, content))


def test_a_failed_write_leaves_nothing_and_the_source_is_safe(saved):
    source = saved("gaps.npy", npy([[0, 0, np.nan]]))
    for path, keywords, message in [
        (source, {}, "never overwritten"),
        (source.with_suffix(".las"), {}, "NaN"),
        (source.with_suffix(".obj"), {}, "format"),
        (source.with_suffix(".ply"), {"labels": [1, 2]}, "1 integers"),
        (source.with_suffix(".ply"), {"matrix": 2 * np.eye(4)}, "rigid"),
    ]:
        with pytest.raises(InputError, match=message):
            write_points(path, source, **keywords)
    assert list(source.parent.iterdir()) == [source]


@pytest.mark.skipif(sys.platform != "linux", reason="The caps on memory and time are Linux's")
def test_damaged_files_are_read_or_refused_within_caps(tmp_path):
    command = [sys.executable, "-m", "clouds.fuzz_point_files", tmp_path, "0", "3000"]
    run = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr[-2000:]
    assert 300 < int(run.stdout) < 2700  # Both outcomes were tried often.


def test_the_faces_of_a_mesh_do_not_pass_for_points(tmp_path):
    mesh = tmp_path / "mesh.OBJ"
    mesh.write_text("v 1 2 3\nv 2 3 4\nv 4 4 4\nvn 0 0 1\nf 1 2 3\n")
    with pytest.raises(InputError, match="Export the points as PLY"):
        read_points(mesh)
