import numpy as np
from scipy import signal
from sklearn.preprocessing import normalize

from flowgraph.cells import convnet
from flowgraph.cells.hog import compute_hog_features
from flowgraph.cells.normalization import normalize_contrast


def compute_reference_hog(window):
    """Return the descriptor of one 16 x 16 window, using library functions."""
    gradient_y, gradient_x = np.gradient(window)
    gradient_y[[0, -1]] = gradient_x[:, [0, -1]] = 0
    angle = (np.degrees(np.arctan2(gradient_y, gradient_x)) + 22.5) % 360  # centres the bins
    coordinates = *np.indices(window.shape).reshape(2, -1) // 4, angle.ravel()
    ranges = [(0, 4), (0, 4), (0, 360)]
    magnitude = np.hypot(gradient_y, gradient_x).ravel()
    histograms, _ = np.histogramdd(coordinates, (4, 4, 8), ranges, weights=magnitude)
    blocks = [histograms[y : y + 2, x : x + 2].ravel() for y in range(3) for x in range(3)]
    return normalize(normalize(blocks).clip(max=0.2)).ravel()


def test_hog_matches_the_reference():
    image = np.random.default_rng(0).normal(size=(40, 50)).astype(np.float32)
    actual = compute_hog_features(image, np.array([[17.5, 22.5], [7.2, 41.9]]))
    expected = [compute_reference_hog(image[10:26, 15:31]), compute_reference_hog(image[:16, 34:])]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_convolution_layer_matches_scipy():
    shape, channel = (70, 33, convnet.FINE_CHANNELS), 5
    features = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    *kernel, bias = convnet._load_layer_weights()["fine_2"][:, channel]
    padded = np.pad(features, [(1, 1), (1, 1), (0, 0)])
    expected = signal.correlate(padded, np.reshape(kernel, (3, 3, -1)), "valid")[..., 0] + bias
    actual = convnet._apply_layer("fine_2", features)[..., channel]
    np.testing.assert_allclose(actual, np.maximum(expected, 0), atol=1e-3)


def test_normalization_removes_an_illumination_gradient():
    y, x = np.indices((96, 128), np.float32)
    spot = (np.hypot(y - 40, x - 70) < 5).astype(np.float32)
    actual = normalize_contrast(spot + y / 50 - x / 30)
    np.testing.assert_allclose(actual, normalize_contrast(spot), atol=0.4)
