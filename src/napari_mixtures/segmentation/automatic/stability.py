"""The `unsure` decision: whether a fit's classes are distinct and reproducible."""

from ...data.decision import Decision

MIN_AGREEMENT = 0.85
"""The fraction of pixels that two starts must label alike. Shifted borders cost a few percent."""


def stability_decision(is_separable: bool = True, agreement: float = 1.0) -> Decision:
    """Return a decision whose value is true if the classes are in doubt.

    Parameters
    ----------
    is_separable : bool
        Whether every class differs from the others.
    agreement : float
        The fraction of pixels that a fit from another start gives the same class.
    """
    if not is_separable:
        return Decision(True, "Some classes hardly differ: there may be fewer.", "classes")
    if agreement < MIN_AGREEMENT:
        evidence = f"Another start gives {1 - agreement:.0%} of the pixels another class."
        return Decision(True, evidence, "classes")
    return Decision(False, "The classes differ, and another start finds the same.", "classes")
