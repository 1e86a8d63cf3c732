import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn.base import clone

from impugan import ImpuganError, ampute, metrics
from impugan.baselines import GAIN, FixedValue, GlobalMean, Interpolation, RandomDraws

TABLE = pd.DataFrame(
    {
        "x": [1.0, np.nan, 2, 7],
        "n": pd.array([3, 4, 4, None], "Int64"),
        "kind": pd.Categorical(["b", "a", None, "b"]),
        "day": pd.to_datetime(["2020-01-01", None, "2020-01-02", "2020-01-05"]),
    },
    index=[9, 9, 3, 1],
)


@pytest.mark.parametrize(
    ("imputer", "expected"),
    [
        (GlobalMean(), [10 / 3, 4, "b"]),
        (FixedValue(), [0, 0, "a"]),
        (FixedValue(-1), [-1, -1, "a"]),
        (FixedValue("minimum"), [1, 3, "a"]),
    ],
)
def test_constants(imputer, expected):
    filled = imputer.fit_transform(TABLE)
    assert [filled.iloc[1, 0], filled.iloc[3, 1], filled.iloc[2, 2]] == expected


@pytest.mark.parametrize(
    "imputer", [GlobalMean(), FixedValue(), RandomDraws(random_state=0), GAIN(iterations=3, random_state=0)]
)
def test_only_gaps_change_in_any_kind_of_table(imputer):
    before = torch.get_rng_state()
    filled = clone(imputer).fit_transform(TABLE)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.mask(TABLE.isna().to_numpy()), TABLE)
    assert clone(imputer).fit_transform(pl.from_pandas(TABLE))["x"].to_list() == filled["x"].tolist()
    assert np.isfinite(clone(imputer).fit_transform(TABLE[["x"]].to_numpy())).all()
    assert torch.equal(before, torch.get_rng_state())


def test_random_draws_keep_the_shares():
    table = pd.DataFrame({"x": [1.0] * 90 + [5.0] * 10 + [np.nan] * 3000})
    shares = RandomDraws(random_state=0).fit_transform(table)["x"].value_counts(normalize=True)
    assert shares.to_dict() == pytest.approx({1: 0.9, 5: 0.1}, abs=0.02)


@pytest.mark.parametrize("learns_from_gaps", [True, False])
def test_gain_beats_the_mean_on_related_columns(learns_from_gaps):
    rng = np.random.default_rng(0)
    truth = rng.random((500, 1)) + rng.normal(0, 0.03, (500, 8))
    gappy = ampute(truth, random_state=0)
    gain, mean = (
        metrics.rmse(
            truth, imputer.fit(gappy if learns_from_gaps else truth).transform(gappy), np.isnan(gappy)
        )
        for imputer in (GAIN(random_state=0), GlobalMean())
    )
    assert gain < 0.7 * mean


def test_interpolation_follows_time_within_each_group():
    table = pd.DataFrame(
        {
            "hour": [4, 0, 1, 0, 1, 0],
            "site": list("aaabbc"),
            "level": [8, 0, np.nan, 1, np.nan, np.nan],
            "sky": ["wet", "dry", None, "wet", None, "dry"],
        }
    )
    filled = Interpolation("hour", group="site").fit_transform(table)
    assert filled["level"].tolist() == [8, 0, 2, 1, 1, 3]
    assert filled["sky"].tolist() == ["wet", "dry", "dry", "wet", "wet", "dry"]


@pytest.mark.parametrize(
    "imputer", [FixedValue("zero"), GAIN(hint_rate=2), Interpolation("never"), Interpolation(None)]
)
def test_bad_arguments_are_errors(imputer):
    with pytest.raises(ImpuganError):
        imputer.fit(TABLE)
