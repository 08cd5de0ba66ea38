"""Point cloud applications."""

from inlier.clouds.registration import Registration, register

__all__ = ["Registration", "register"]
