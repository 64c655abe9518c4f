"""The steps of a recipe, one in each module."""

from .base import Step
from .classes import ClassesStep
from .measurements import MeasurementsStep
from .objects import ObjectsStep
from .stains import StainsStep

STEPS: dict[str, type[Step]] = {
    step.name: step for step in (StainsStep, ClassesStep, ObjectsStep, MeasurementsStep)
}
"""Every kind of step by name, in the order in which they run."""
