import numpy as np
import pytest

from impugan import ImpuGAN
from impugan.examples import cohort


@pytest.fixture(scope="session")
def brief():
    """An imputer that hardly trains, for tests of types and shapes."""
    return lambda **options: ImpuGAN(**{"settings": {"steps": 8, "members": 1}, "random_state": 0} | options)


@pytest.fixture(scope="session")
def quick():
    return lambda **options: ImpuGAN(**{"effort": "fast", "random_state": 0} | options)


@pytest.fixture(scope="session")
def punch():
    """Hide a share of the cells of some columns."""

    def hide(table, columns=None, rate=0.25, seed=1):
        rng = np.random.default_rng(seed)
        return table.assign(
            **{name: table[name].mask(rng.random(len(table)) < rate) for name in columns or table}
        )

    return hide


@pytest.fixture(scope="session")
def people():
    return cohort(600)


@pytest.fixture(scope="session")
def model(people):
    return ImpuGAN(key="id", random_state=0).fit(people)
