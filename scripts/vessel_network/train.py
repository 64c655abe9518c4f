"""Train the network on what simulate.py wrote, and store it: python train.py FOLDER STEPS.

It needs PyTorch, which the package does not.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from napari_mixtures.ultrasound.vessel import border_network
from napari_mixtures.ultrasound.vessel.polar_frame import FEATURES
from napari_mixtures.ultrasound.vessel.rays import RAYS, SAMPLES

WIDTHS = (32, 48, 64, 64)
"""The channels at each level of the U-Net."""
MAPS = 5
BATCH = 16
LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.05
BLUR = 0.7
"""In samples: the width of the Gaussian that stands for a true border."""


class Layer(nn.Module):
    """A 3 x 3 convolution that wraps round the rays, with batch normalisation and a ReLU."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.convolve = nn.Conv2d(inputs, outputs, 3, padding=(0, 1), bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x):
        x = x.permute(0, 2, 3, 1)
        x = torch.cat([x[:, -1:], x, x[:, :1]], 1).permute(0, 3, 1, 2)
        return functional.relu(self.norm(self.convolve(x)))


class Network(nn.ModuleDict):
    """The same as `border_network.logits`, for batches of (rays, samples, features)."""

    def __init__(self):
        super().__init__({"maps": nn.Conv2d(WIDTHS[0], 4 * MAPS, 1)})
        for level, width in enumerate(WIDTHS):
            self[f"down{level}a"] = Layer(WIDTHS[level - 1] if level else 4 * len(FEATURES), width)
            for name in (f"down{level}b", f"up{level}a", f"up{level}b"):
                self[name] = Layer(width, width)
            self[f"round{level}"] = nn.Conv2d(width, width, 1)
            if level:
                self[f"lift{level - 1}"] = nn.Conv2d(width, WIDTHS[level - 1], 1)

    def forward(self, features):
        count, skipped = len(features), []
        x = features.reshape(count, RAYS // 2, 2, SAMPLES // 2, 2, -1).transpose(2, 3)
        x = x.flatten(3).permute(0, 3, 1, 2)
        for level in range(len(WIDTHS)):
            x = self[f"down{level}a"](functional.avg_pool2d(x, 2) if level else x)
            x = x + self[f"down{level}b"](x)
            skipped.append(x)
        for level in reversed(range(len(WIDTHS))):
            if level < len(WIDTHS) - 1:
                x = skipped[level] + functional.interpolate(self[f"lift{level}"](x), scale_factor=2)
            x = x + self[f"round{level}"](x.mean(2, keepdim=True))
            x = x + self[f"up{level}b"](self[f"up{level}a"](x))
        x = self["maps"](x).permute(0, 2, 3, 1).unflatten(3, (2, 2, MAPS))
        return x.transpose(2, 3).reshape(count, RAYS, SAMPLES, MAPS)

    def matrices(self):
        """Yield each layer's name and float16 matrix (inputs + 1, outputs), with the bias last."""
        for name, layer in self.items():
            if isinstance(layer, Layer):
                layer = nn.utils.fuse_conv_bn_eval(layer.convolve, layer.norm)
            weights = layer.weight.permute(2, 3, 1, 0).flatten(0, 2)
            yield name, torch.cat([weights, layer.bias[None]]).detach().numpy().astype(np.float16)


def batch(rng, files):
    """A batch of features, borders and shadows, rotated, mirrored and re-mapped in grey."""
    examples = []
    for _ in range(BATCH):
        file = files[rng.integers(len(files))]
        index = rng.integers(len(file[0]))
        features, borders, shadow = (array[index] for array in file)
        order = np.roll(np.arange(RAYS), rng.integers(RAYS))[:: rng.choice([-1, 1])]
        root, grain, known, persistence = np.moveaxis(features[order], -1, 0) / np.float32(255)
        power = float(np.exp(rng.uniform(-0.25, 0.35)))
        grain = grain * power**0.5 * (root + 0.05) ** (power - 1) * float(rng.uniform(0.85, 1.15))
        root = root**power
        features = np.stack([root**2, root, grain, known, (persistence * 255 - 127) / 127], axis=-1)
        examples.append((features, borders[:, order], shadow[order].astype(np.float32)))
    return [torch.from_numpy(np.array(arrays)) for arrays in zip(*examples, strict=True)]


def loss(logits, borders, shadow):
    """In a picture that is no IVUS, a border is equally likely everywhere."""
    maps, ivus = logits.permute(0, 3, 1, 2).contiguous(), borders[:, 0, 0].isfinite()
    away = torch.arange(SAMPLES) + 0.5 - borders.nan_to_num().clamp(0, SAMPLES)[..., None]
    true = torch.softmax(-0.5 * (away / BLUR).clamp(-9, 9) ** 2, -1)
    true = torch.where(ivus[:, None, None, None], true, 1 / SAMPLES)
    found = maps[:, :3].log_softmax(-1)
    weights = torch.tensor([1, 1, 0.2])[:, None] * torch.where(ivus, 1, 0.2)[:, None, None]
    entropy = -(true * found).sum(-1)
    # Cross-entropy takes a near miss for as bad as a far one.
    distance = ((found.exp() - true).cumsum(-1) ** 2).sum(-1)
    logistic = functional.binary_cross_entropy_with_logits
    others = 15 * logistic(maps[:, 3], shadow) + 0.5 * logistic(
        maps[:, 4].mean((1, 2)), ivus.float()
    )
    return (weights * (entropy + 0.3 * distance)).sum(1).mean() + others


def train(folder, steps):
    torch.manual_seed(0)
    rng, model = np.random.default_rng(0), Network().to(memory_format=torch.channels_last)
    files = [list(np.load(path).values()) for path in sorted(folder.glob("*.npz"))]
    optimiser = torch.optim.AdamW(
        model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, steps, pct_start=0.05)
    losses = []
    for step in range(1, steps + 1):
        features, borders, shadow = batch(rng, files)
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(features)
        cost = loss(logits.float(), borders, shadow)
        optimiser.zero_grad()
        cost.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimiser.step()
        schedule.step()
        losses.append(cost.item())
        if step % 250 == 0:
            print(f"step {step}: loss {np.mean(losses[-250:]):.3f}", flush=True)
    return model.eval(), features


if __name__ == "__main__":
    model, features = train(Path(sys.argv[1]), int(sys.argv[2]))
    matrices = dict(model.matrices())
    np.savez(Path(border_network.__file__).with_name(border_network.WEIGHTS[-1]), **matrices)
    with torch.no_grad():
        found = border_network.logits(features[0].numpy(), matrices)
        np.testing.assert_allclose(found, model(features)[0], atol=0.2)
