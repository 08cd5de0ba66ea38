"""Small point files, written here byte by byte or by other libraries."""

import io
import struct

import laspy
import numpy as np
import pypcd4

POINTS = np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)
SHADES = np.arange(200, 209, dtype=np.uint8)
FACES = [(0, 1, 2), (2, 3, 4, 5)]
PLY_FORMATS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}


def ply_row(order, codes, values, newline):
    return struct.pack(order + codes, *values) if order else " ".join(map(str, values)).encode() + newline


def ply_faces(form, newline=b"\n"):
    return b"".join(ply_row(PLY_FORMATS[form], "B" + "i" * len(face), (len(face), *face), newline) for face in FACES)


def ply(form, newline=b"\n", faces_first=False, lists=False):
    vertex = ["element vertex 9", "property uchar red", "property float x"]
    vertex += ["property list uint8 int16 views"] * lists + ["property float32 y", "property float z"]
    face = ["element face 2", "property list uchar int vertex_indices"]
    header = ["ply", f"format {form} 1.0", "comment scanné end_header", "obj_info rig 2"]
    header += [*(face + vertex if faces_first else vertex + face), "end_header"]
    rows = b""
    for place, (x, y, z) in enumerate(POINTS.tolist()):
        views = (place % 3, *range(place % 3)) * lists
        codes = "Bf" + ("B" + "h" * (place % 3)) * lists + "ff"
        rows += ply_row(PLY_FORMATS[form], codes, (int(SHADES[place]), x, *views, y, z), newline)
    faces = ply_faces(form, newline)
    return b"".join(line.encode() + newline for line in header) + (faces + rows if faces_first else rows + faces)


def pcd(encoding):
    fields = [*POINTS.T, SHADES, np.zeros(9)]
    cloud = pypcd4.PointCloud.from_points(fields, ("x", "y", "z", "red", "time"), [field.dtype for field in fields])
    cloud.save(stream := io.BytesIO(), pypcd4.Encoding(encoding))
    return stream.getvalue()


def las(version="1.4", compress=False):
    data = laspy.LasData(laspy.LasHeader(version=version, point_format={"1.1": 1, "1.2": 3, "1.4": 7}[version]))
    data.header.scales = np.full(3, 1e-7)
    data.x, data.y, data.z = POINTS.T.astype(float)
    data.intensity = SHADES
    data.vlrs.append(laspy.VLR("survey", 1, "before", b"abc"))
    if version == "1.4":
        data.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("survey", 2, "after", b"def")])
    data.write(stream := io.BytesIO(), do_compress=compress, laz_backend=laspy.LazBackend.Lazrs)
    return stream.getvalue()


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def text(header, row):
    return (
        header + "".join(row.format(*point, shade) for point, shade in zip(POINTS.tolist(), SHADES, strict=True))
    ).encode()


WIDE = np.column_stack([POINTS, SHADES])
SAMPLES = {
    **{f"{form}.ply": ply(form) for form in PLY_FORMATS},
    **{f"{form}-crlf.PLY": ply(form, b"\r\n") for form in PLY_FORMATS},
    **{f"{form}-lists.ply": ply(form, faces_first=True, lists=True) for form in PLY_FORMATS},
    **{f"{encoding}.pcd": pcd(encoding) for encoding in ("ascii", "binary", "binary_compressed")},
    "old.las": las("1.2"),
    "first.las": las("1.1")[:25] + b"\0" + las("1.1")[26:],
    "new.las": las(),
    "old.laz": las("1.2", compress=True),
    "new.laz": las(compress=True),
    "plain.npy": npy(WIDE),
    "fortran.npy": npy(np.asfortranarray(WIDE.astype(">f8"))),
    "image.npy": npy(WIDE.reshape(3, 3, 4)),
    "records.npy": npy(np.rec.fromarrays([SHADES, *POINTS.T], names="red,X,Y,Z")),
    "kitti.bin": WIDE.tobytes(),
    "bare.xyz": text("", "{} {} {} {}\n"),
    "compare.asc": text("//X Y Z red\n", "{} {} {} {}\r\n"),
    "named.csv": text("red,z,y,x\n", "{3},{2},{1},{0}\n"),
}
