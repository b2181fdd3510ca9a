import numpy as np
import pytest
from scipy import stats

from flowgraph.association.generative.distributions import IsotropicScaleMixture, MultivariateT


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_t_density_matches_scipy(ndim):
    values = np.random.default_rng(0).normal(size=(20, ndim))
    distribution = MultivariateT.from_scales(np.ones(ndim), np.arange(ndim) + 1)
    expected = stats.multivariate_t(distribution.center, distribution.scatter, df=4).logpdf(values)
    np.testing.assert_allclose(distribution.compute_log_density(values), expected)


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_scale_mixture_integrates_to_one(ndim):
    mixture = IsotropicScaleMixture.from_log_normal(0.1, 1, ndim)
    radius = np.geomspace(1e-4, 100, 2000)
    density = np.exp(mixture.compute_log_density(radius**2, log_scale=np.log(3)))
    sphere_area = [2, 2 * np.pi, 4 * np.pi][ndim - 1] * radius ** (ndim - 1)
    assert np.trapezoid(density * sphere_area, radius) == pytest.approx(1, abs=0.01)
