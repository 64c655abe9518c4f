"""DINOv2 (Oquab et al. 2023) through transformers, which is imported only when it is needed."""

import hashlib
import threading
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..data.progress import Progress, silent
from ..engine.cache import LRUCache

WEIGHTS = "facebook/dinov2-small"
"""On Hugging Face, under the Apache 2.0 licence. No other name is ever downloaded."""
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
"""The commit that is downloaded. Saved models refuse weights other than those of their fit."""
MISSING = 'Deep features need PyTorch: pip install "napari-mixtures[deep]"'
MEAN = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
"""The mean of ImageNet's red, green and blue, by which the network's input is normalised."""
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]
"""Their standard deviation."""
KEPT_BYTES = 2**28
"""The size of the cache of network outputs in each process: about 150 images."""

_networks: dict[str, "Network"] = {}
_outputs = LRUCache(KEPT_BYTES)
_running = threading.Lock()


@dataclass(frozen=True, eq=False)
class Network:
    """A loaded DINOv2 `model`, and the SHA-256 `digest` of its weights file."""

    model: Any
    digest: str

    @property
    def width(self) -> int:
        """How many features a patch has."""
        return int(self.model.config.hidden_size)

    def __call__(self, picture: np.ndarray, patches: tuple[int, int]) -> np.ndarray:
        """(`width`, *patches) for float32 RGB (3, Y, X) from 0 to 1, resized to so many patches."""
        key = self.digest, hashlib.blake2b(picture.tobytes()).digest(), picture.shape, patches
        with _running:  # It uses every core itself, and another tile may want the same window.
            return _outputs.get_or_compute(key, lambda: self._run(picture, patches))

    def _run(self, picture: np.ndarray, patches: tuple[int, int]) -> np.ndarray:
        import torch

        size = [self.model.config.patch_size * count for count in patches]
        pixels = torch.from_numpy((picture - MEAN) / DEVIATION)[None]
        pixels = torch.nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        with torch.inference_mode():
            tokens = self.model(pixel_values=pixels.to(self.model.device)).last_hidden_state
        return np.ascontiguousarray(tokens[0, 1:].cpu().numpy().T).reshape(-1, *patches)


def is_installed() -> bool:
    """Whether the `deep` extra is installed."""
    return all(find_spec(name) for name in ("torch", "transformers"))


def load(weights: str, progress: Progress = silent) -> Network:
    """Load the network from a folder, or `WEIGHTS` from Hugging Face, onto a GPU if any."""
    if not is_installed():
        raise ValueError(MISSING)
    with _running:
        if weights not in _networks:
            _networks[weights] = _read(_downloaded(progress) if weights == WEIGHTS else weights)
        return _networks[weights]


def _read(folder: str) -> Network:
    if not all((Path(folder) / name).is_file() for name in ("config.json", "model.safetensors")):
        raise ValueError(
            f"The weights are not in {folder}. Choose a folder that has the config.json and "
            f"model.safetensors of {WEIGHTS}."
        )
    import torch
    from transformers import AutoConfig, Dinov2Model

    try:
        kind = AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type
        if kind != "dinov2":
            raise ValueError(f"they are of a {kind} network, and not of DINOv2")
        model = Dinov2Model.from_pretrained(folder, use_safetensors=True, dtype=torch.float32)
    except Exception as error:  # transformers and safetensors raise many kinds
        raise ValueError(f"Cannot read the weights in {folder}: {error}") from error
    with (Path(folder) / "model.safetensors").open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    return Network(model.to(device).eval(), digest)


def _downloaded(progress: Progress) -> str:
    """The cache folder with `WEIGHTS`. Hugging Face is contacted only for missing files."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tqdm import tqdm

    cancellations: list[Exception] = []

    class Bar(tqdm):
        def __init__(self, *args: Any, name: str = "", **options: Any) -> None:
            super().__init__(*args, **options)
            self.done, self.size = 0, options.get("total") or 1

        def update(self, n: int = 1) -> None:
            self.done += n
            try:
                progress(min(self.done / self.size, 1))
            except Exception as cancellation:
                cancellations.append(cancellation)
                raise
            super().update(n)

    for name, bar in (("config.json", None), ("model.safetensors", Bar)):
        if not isinstance(file := try_to_load_from_cache(WEIGHTS, name, revision=REVISION), str):
            try:
                file = hf_hub_download(WEIGHTS, name, revision=REVISION, tqdm_class=bar)
            except Exception as error:  # httpx's and Xet's errors are no OSError
                if cancellations:
                    raise cancellations[0] from None
                raise ValueError(
                    f"Cannot download {WEIGHTS} from Hugging Face ({type(error).__name__}). Check "
                    "the connection and any proxy, or choose a folder that holds the weights: its "
                    "config.json and model.safetensors."
                ) from error
    return str(Path(file).parent)
