"""One file per model or family. Listing a class in `MODELS` gives it its name in `fit` and on the command line."""

from inlier.engine.model import Model
from inlier.models.absolute_pose import AbsolutePose
from inlier.models.affine import Affine
from inlier.models.circle import Circle
from inlier.models.cone import Cone
from inlier.models.curve import Curve
from inlier.models.cylinder import Cylinder
from inlier.models.ellipse import Ellipse
from inlier.models.fundamental import Fundamental
from inlier.models.homography import Homography
from inlier.models.line import Line
from inlier.models.linear import Linear
from inlier.models.plane import Plane
from inlier.models.polynomial import Polynomial
from inlier.models.pure_rotation import PureRotation
from inlier.models.relative_pose import RelativePose
from inlier.models.similarity import Rigid, Similarity, Translation
from inlier.models.sphere import Sphere
from inlier.models.spline import Spline

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (
        Linear,
        Polynomial,
        Spline,
        Curve,
        Line,
        Plane,
        Circle,
        Ellipse,
        Sphere,
        Cylinder,
        Cone,
        Translation,
        Rigid,
        Similarity,
        Affine,
        Homography,
        Fundamental,
        RelativePose,
        PureRotation,
        AbsolutePose,
    )
}
