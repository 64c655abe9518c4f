"""Print the table in docs/moments.md: the method of moments against EM, over repeated draws."""

import numpy as np

import napari_mixtures as nm
from napari_mixtures.samples.polar import MATERIALS

DRAWS = 50
PIXELS = 10_000
MIXTURES = {"Test mixture": ((32, 40, 62), (1.6, 2, 0.8)), **MATERIALS}


def errors(method: str, truth: np.ndarray) -> tuple[np.ndarray, int]:
    """The errors of the three means and deviations in each draw, and how many had a root."""
    rows, roots = [], 0
    for seed in range(DRAWS):
        pixels = np.random.default_rng(seed).normal(*truth, (PIXELS, 3))
        fit = nm.Mixture(3, method=method).fit_bands(*pixels.T)
        rows.append(np.ravel([fit.means_[:, 0], np.sqrt(fit.covariances_[:, 0, 0])] - truth))
        roots += bool(fit.exact_)
    return np.array(rows), roots


print("| Mixture | Mean σ | MAE, moments | MAE, EM | RMSE, moments | RMSE, EM | Exact roots |")
print("| --- " * 7 + "|")
for name, parameters in MIXTURES.items():
    truth = np.array(parameters, float)
    (moments, roots), (em, _) = errors("moments", truth), errors("em", truth)
    absolute = [np.abs(error).mean() for error in (moments, em)]
    squared = [np.sqrt(np.square(error).mean()) for error in (moments, em)]
    cells = " | ".join(
        f"{value:#.3g}".rstrip(".") for value in (truth[1].mean(), *absolute, *squared)
    )
    print(f"| {name} | {cells} | {roots} |", flush=True)
