"""Train the default foreground network on simulated movies. Needs the `train` extra.

python training/foreground.py
"""

import argparse
import multiprocessing
from itertools import islice

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from flowgraph.cells import convnet
from flowgraph.cells.normalization import (
    COMPRESSED_CELL_LEVEL,
    WORKING_DIAMETER_PIXELS,
    normalize_contrast,
)
from flowgraph.io.weights import save_weights
from flowgraph.simulate import random_look
from flowgraph.simulate.cell_movies import generate_cell_frames

FIRST_SEED = 1_000_000  # far from the seeds of tests and benchmarks
IMAGE_SIDE_PIXELS = 96
CROP_SIDE_PIXELS = 64
BATCH_SIZE = 32
REPORT_INTERVAL_STEPS = 500

HEATMAP_SIGMA_RADII = 0.45  # of the Gaussian at each cell's centre
OFF_SCALE_FRACTION = 0.2  # of the movies have much larger or smaller cells, to train `log2_scale`
EMPTY_FRACTION = 0.04  # of the movies have no cells
MAX_HEATMAP_LOG2_SCALE = 0.7  # centres and divisions are trained only near the working diameter

# Each batch imitates the cases in which adjacent frames are uninformative.
SHIFTED_SAMPLE_COUNT = 4  # stage jumps
MAX_SHIFT_PIXELS = 6
REPEATED_FRAME_PROBABILITY = 0.12  # the first and last frame of a movie


def simulate_samples(movie_index):
    """Return (2, 8, Y, X) samples of a random movie: 3 frames, then a target for each output."""
    rng = np.random.default_rng(FIRST_SEED + movie_index)
    is_off_scale = rng.random() < OFF_SCALE_FRACTION
    log2_scale = rng.uniform(-1.1, 1.5) if is_off_scale else rng.normal(0, 0.25)
    diameter = WORKING_DIAMETER_PIXELS * 2**log2_scale
    density = rng.uniform(0.12, 0.85) ** 2 * (rng.random() > EMPTY_FRACTION)
    cell_count = round(density * (IMAGE_SIDE_PIXELS / diameter) ** 2)
    step_std = diameter * rng.uniform(0.05, 0.55) ** 2
    division_rate = rng.uniform(0, 0.03)
    shape, look = (IMAGE_SIDE_PIXELS, IMAGE_SIDE_PIXELS), random_look(rng)
    movie = generate_cell_frames(
        shape, cell_count, diameter, step_std, division_rate, look, rng, burn_in_frames=4
    )
    frames = list(islice(movie, 4))
    images = [normalize_contrast(frame.image.astype(np.float32)) for frame in frames]
    samples = []
    for t in 1, 2:
        _, raster, states = frames[t]
        is_cell = raster.radius < 1
        heatmap = np.exp(-0.5 * (raster.ellipse_radius / HEATMAP_SIGMA_RADII) ** 2)
        # The appended False is selected by the background's index, -1.
        is_mother, is_newborn = (
            np.append(frame_count == 0, False)[raster.shape_index] & is_cell
            for frame_count in (states.frames_to_division, states.age)
        )
        targets = is_cell, heatmap, np.full(shape, log2_scale), is_mother, is_newborn
        samples.append([*images[t - 1 : t + 2], *targets])
    return np.array(samples, np.float16)


class Network(nn.Module):
    """The architecture of `convnet.predict_maps`, with batch normalisation for training."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleDict()
        for name, (kernel_size, input_channels, output_channels) in convnet.LAYER_SHAPES.items():
            activation = [] if name == "out" else [nn.BatchNorm2d(output_channels), nn.ReLU()]
            convolution = nn.Conv2d(
                input_channels, output_channels, kernel_size, padding=kernel_size // 2
            )
            self.layers[name] = nn.Sequential(convolution, *activation)

    def forward(self, frames):
        layers = self.layers
        fine = layers["fine_2"](layers["fine_1"](space_to_depth(frames)))
        coarse = layers["down"](space_to_depth(fine))
        for name in "coarse_1", "coarse_2", "coarse_3":
            coarse = coarse + layers[name](coarse)
        fine = fine + depth_to_space(layers["up"](coarse))
        return depth_to_space(layers["out"](layers["fine_3"](fine)))

    def export_weights(self):
        """Return the arrays of the weights file, with batch normalisation folded into them."""
        arrays = {}
        for name, (convolution, *activation) in self.eval().layers.items():
            if activation:
                convolution = nn.utils.fuse_conv_bn_eval(convolution, activation[0])
            kernel = convolution.weight.permute(2, 3, 1, 0).flatten(0, 2)
            matrix = torch.vstack([kernel, convolution.bias])
            arrays[name] = matrix.detach().numpy().astype(np.float16)
        return arrays


def space_to_depth(features):
    """Halve the resolution of (N, C, Y, X) `features`, with the channel order of `convnet`."""
    count, channels, height, width = features.shape
    blocks = features.permute(0, 2, 3, 1).reshape(count, height // 2, 2, width // 2, 2 * channels)
    return blocks.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)


def depth_to_space(features):
    """Invert `space_to_depth`."""
    count, channels, height, width = features.shape
    blocks = features.permute(0, 2, 3, 1).reshape(count, height, width, 2, channels // 2)
    return blocks.transpose(2, 3).reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def draw_augmented_batch(samples, rng):
    """Return the input frames and the targets of a randomly cropped, flipped and rotated batch."""
    top, left = rng.integers(0, IMAGE_SIDE_PIXELS - CROP_SIDE_PIXELS + 1, 2)
    rows, columns = slice(top, top + CROP_SIDE_PIXELS), slice(left, left + CROP_SIDE_PIXELS)
    batch = samples[rng.integers(0, len(samples), BATCH_SIZE), :, rows, columns]
    batch = np.rot90(batch[..., :: rng.choice([-1, 1])], rng.integers(4), (2, 3))
    batch = torch.from_numpy(batch.copy()).float()
    frames, targets = batch[:, : convnet.INPUT_FRAMES], batch[:, convnet.INPUT_FRAMES :]
    shifted = slice(SHIFTED_SAMPLE_COUNT)
    for neighbor in 0, 2:
        shift = tuple(rng.integers(-MAX_SHIFT_PIXELS, MAX_SHIFT_PIXELS + 1, 2))
        frames[shifted, neighbor] = frames[shifted, neighbor].roll(shift, (1, 2))
        frames[SHIFTED_SAMPLE_COUNT, neighbor] = frames[-1, neighbor]  # from an unrelated movie
        is_repeated = torch.rand(BATCH_SIZE) < REPEATED_FRAME_PROBABILITY
        frames[is_repeated, neighbor] = frames[is_repeated, 1]
    # Undo the compression of contrast, apply a random gain and offset, and compress again.
    gain = torch.exp(0.5 * torch.randn(BATCH_SIZE, 1, 1, 1))
    offset = 0.3 * torch.randn_like(gain)
    linear = torch.sinh(COMPRESSED_CELL_LEVEL * frames)
    frames = torch.asinh(linear * gain + offset) / COMPRESSED_CELL_LEVEL
    return frames.contiguous(memory_format=torch.channels_last), targets


def compute_losses(predictions, targets):
    """Return the weighted loss of each output channel."""
    output = convnet.NetworkOutput(*predictions.unbind(1))
    is_cell, heatmap, log2_scale, is_mother, is_newborn = targets.unbind(1)
    is_near_scale = log2_scale.abs() < MAX_HEATMAP_LOG2_SCALE

    def compute_cross_entropy(logit, target, weight):
        loss = functional.binary_cross_entropy_with_logits(logit, target, reduction="none")
        return (loss * weight).mean()

    return torch.stack([
        0.3 * compute_cross_entropy(output.cell_logit, is_cell, 1),
        3 * compute_cross_entropy(output.center_logit, heatmap, is_near_scale),
        0.15 * ((output.log2_scale - log2_scale).abs() * is_cell).mean(),
        1.5 * compute_cross_entropy(output.mother_logit, is_mother, is_near_scale * heatmap),
        1.5 * compute_cross_entropy(output.newborn_logit, is_newborn, is_near_scale * heatmap),
    ])  # fmt: skip


def train_network(network, samples, step_count):
    rng = np.random.default_rng(0)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 8e-3, total_steps=step_count, pct_start=0.1
    )
    summed_losses = 0
    for step in range(1, step_count + 1):
        frames, targets = draw_augmented_batch(samples, rng)
        with torch.autocast("cpu", torch.bfloat16):
            predictions = network(frames)
        losses = compute_losses(predictions.float(), targets)
        optimizer.zero_grad()
        losses.sum().backward()
        optimizer.step()
        scheduler.step()
        summed_losses += losses.detach()
        if step % REPORT_INTERVAL_STEPS == 0:
            print(step, (summed_losses / REPORT_INTERVAL_STEPS).numpy().round(4), flush=True)
            summed_losses = 0


def check_exported_weights(network, weights_path, frames):
    """Assert that `convnet` with the saved weights reproduces `network` on (3, Y, X) frames."""
    convnet.WEIGHTS_PATH = weights_path
    expected = network(torch.from_numpy(frames)[None])[0].detach().sigmoid()
    actual = torch.tensor(np.array(convnet.predict_maps(frames.transpose(1, 2, 0)))).sigmoid()
    assert torch.allclose(actual, expected, atol=0.02), "the NumPy and PyTorch outputs differ"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--movies", type=int, default=12_000)
    parser.add_argument("--steps", type=int, default=26_000)
    parser.add_argument("--output", default=convnet.WEIGHTS_PATH)
    arguments = parser.parse_args()
    with multiprocessing.Pool() as pool:
        samples = np.concatenate(pool.map(simulate_samples, range(arguments.movies)))
    torch.manual_seed(0)
    network = Network().to(memory_format=torch.channels_last)
    train_network(network, samples, arguments.steps)
    save_weights(arguments.output, convnet.FILE_KIND, network.export_weights(), overwrite=True)
    frames = samples[0, : convnet.INPUT_FRAMES].astype(np.float32)
    check_exported_weights(network, arguments.output, frames)


if __name__ == "__main__":
    main()
