import numpy as np
import pytest
from PIL import Image

from flowgraph.images.resampling import get_resampler


@pytest.mark.parametrize("shape", [(13, 22), (40, 60), (97, 131)])
def test_resampling_matches_pillow_away_from_the_border(shape):
    image = np.random.default_rng(0).random((40, 60), np.float32)
    expected = np.array(Image.fromarray(image).resize(shape[::-1], Image.Resampling.BILINEAR))
    actual = get_resampler(image.shape, shape)(image)
    np.testing.assert_allclose(actual[2:-2, 2:-2], expected[2:-2, 2:-2], atol=1e-5)
