"""Print the tables of error rates in docs/methods.md."""

import numpy as np
from scipy import ndimage

import napari_mixtures as nm

DRAWS = 3
METHODS = {
    "Default": {},
    "Viterbi-EM": {"method": "viterbi"},
    "k-means": {"method": "kmeans"},
    "Moments": {"method": "moments"},
    "Student-t": {"family": "student_t"},
    "Contextual Student-t": {"spatial": "contextual"},
    "No prior: EM": {"smoothing": 0, "family": "gaussian"},
    "No prior: Viterbi-EM": {"smoothing": 0, "family": "gaussian", "method": "viterbi"},
    "No prior: k-means": {"smoothing": 0, "method": "kmeans"},
    "No prior: moments": {"smoothing": 0, "method": "moments"},
}
NOISES = [(10, 0), (20, 0), (35, 0), (50, 0), (20, 0.02), (20, 0.1), (20, 0.25)]


def image_and_truth(deviation: float, impulses: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=(256, 256)), 10)
    truth = 1 + np.digitize(field, np.quantile(field, [0.3, 0.7]))
    image = rng.normal(10 + 60 * truth, deviation).clip(0, 255).round()
    hit = rng.random(image.shape) < impulses
    image[hit] = rng.choice([0, 255], hit.sum())
    return image.astype(np.uint8), truth


if __name__ == "__main__":
    titles = [
        f"σ {deviation}" + (f", {share:.0%} impulses" if share else "")
        for deviation, share in NOISES
    ]
    print(f"| Method | {' | '.join(titles)} |\n{'| --- ' * (len(NOISES) + 1)}|")
    cases = [[image_and_truth(*noise, seed) for seed in range(DRAWS)] for noise in NOISES]
    for name, options in METHODS.items():
        errors = (
            np.mean([nm.segment(image, **options).labels != truth for image, truth in draws])
            for draws in cases
        )
        print(f"| {name} | {' | '.join(f'{100 * error:.1f}' for error in errors)} |")
