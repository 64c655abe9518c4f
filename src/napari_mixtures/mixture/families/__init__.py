"""The families of distributions. A new one is a file here and a line in `_TABLE`."""

from .base import Components, Constraints
from .gamma import Gamma
from .gaussian import Gaussian
from .nakagami import Nakagami
from .rayleigh import Rayleigh
from .rice import Rice
from .student_t import StudentT

__all__ = ["FAMILIES", "Components", "Constraints", "Gaussian", "StudentT"]

_TABLE: tuple[type[Components], ...] = (
    Gaussian,
    StudentT,
    Gamma,
    Rayleigh,
    Nakagami,
    Rice,
)
FAMILIES = {family.name: family for family in _TABLE}
