"""DINOv2 (Oquab et al. 2023) through transformers, which is imported only when it is needed."""

import hashlib
import threading
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..data.progress import Progress, silent
from ..engine.memory import Memory

WEIGHTS = "facebook/dinov2-small"
"""On Hugging Face, under the Apache 2.0 licence. No other name is ever downloaded."""
MISSING = 'Deep features need PyTorch: pip install "napari-mixtures[deep]"'
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[
    ..., None, None
]
"""Of the red, green and blue that the network was trained on."""
KEPT_BYTES = 2**28
"""How much of its output a process keeps: that of about 150 images."""

_networks: dict[str, "Network"] = {}
_outputs, _running = Memory(KEPT_BYTES), threading.Lock()


@dataclass(frozen=True, eq=False)
class Network:
    """A loaded `model`, whose weights have this `digest`."""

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
            return _outputs.recall(key, lambda: self._run(picture, patches))

    def _run(self, picture: np.ndarray, patches: tuple[int, int]) -> np.ndarray:
        import torch

        size = [self.model.config.patch_size * count for count in patches]
        pixels = torch.from_numpy((picture - MEAN) / DEVIATION)[None]
        pixels = torch.nn.functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        with torch.inference_mode():
            tokens = self.model(pixel_values=pixels.to(self.model.device)).last_hidden_state
        return np.ascontiguousarray(tokens[0, 1:].cpu().numpy().T).reshape(-1, *patches)


def is_installed() -> bool:
    """Whether the `deep` extra is."""
    return all(find_spec(name) for name in ("torch", "transformers"))


def load(weights: str, progress: Progress = silent) -> Network:
    """The network in a folder, or `WEIGHTS`, which is downloaded once. It uses any GPU."""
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
    """The folder of Hugging Face's cache that holds `WEIGHTS`. If it does, nothing is sent."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, name: str = "", **options: Any) -> None:
            super().__init__(*args, **options)
            self.done, self.size = 0, options.get("total") or 1

        def update(self, n: int = 1) -> None:
            self.done += n
            progress(min(self.done / self.size, 1))
            super().update(n)

    for name, bar in (("config.json", None), ("model.safetensors", Bar)):
        if not isinstance(file := try_to_load_from_cache(WEIGHTS, name), str):
            try:
                file = hf_hub_download(WEIGHTS, name, tqdm_class=bar)
            except OSError as error:
                raise ValueError(
                    f"Cannot download {WEIGHTS} from Hugging Face. Check the connection, or "
                    "choose a folder that holds the weights."
                ) from error
    return str(Path(file).parent)
