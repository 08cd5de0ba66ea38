"""Point cloud files. Each format is one module that reads a `Cloud` and writes one."""

from inlier.io.points.files import check_point_format, is_cloud_file, read_points, write_points

__all__ = ["check_point_format", "is_cloud_file", "read_points", "write_points"]
