"""Whether a fit is unsure of its classes."""

from ...data.decision import Decision

LEAST_AGREEMENT = 0.85
"""The share of pixels on which two starts must agree. Moved borders alone cost a few percent."""


def unsure(differ: bool = True, agreement: float = 1.0) -> Decision:
    """The decision for classes that `differ` or not, and on which another start has `agreement`."""
    if not differ:
        return Decision(True, "Some classes hardly differ: there may be fewer.", "classes")
    if agreement < LEAST_AGREEMENT:
        evidence = f"Another start gives {1 - agreement:.0%} of the pixels another class."
        return Decision(True, evidence, "classes")
    return Decision(False, "The classes differ, and another start finds the same.", "classes")
