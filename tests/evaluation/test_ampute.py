import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from impugan import ImpuganError, ImpuganWarning, ampute
from impugan.examples import cohort

NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 6)), columns=list("abcdef"))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.sampled_from(["mcar", "mar", "mnar"]), st.floats(0.02, 0.6), st.integers(0, 1000))
def test_the_stated_share_is_hidden_and_the_rest_is_kept(mechanism, rate, seed):
    gappy = ampute(NUMBERS, rate, mechanism, random_state=seed)
    assert gappy.isna().mean(axis=None) == pytest.approx(rate, abs=0.015)
    assert gappy.fillna(NUMBERS).equals(NUMBERS)
    assert gappy.equals(ampute(NUMBERS, rate, mechanism, random_state=seed))


@pytest.mark.parametrize(("mechanism", "cause"), [("mcar", []), ("mar", ["b"]), ("mnar", ["a"])])
def test_what_the_gaps_depend_on(mechanism, cause):
    table = NUMBERS[["a", "b"]]
    gaps = ampute(table, 0.3, mechanism, columns="a", random_state=0).isna()
    related = table.corrwith(gaps["a"]).abs() > 0.07
    assert list(related.index[related]) == cause
    assert not gaps["b"].any()


def test_patterns_are_the_tables_own():
    table = NUMBERS.copy()
    table.iloc[:150, :2] = table.iloc[150:200, 3:] = np.nan
    gaps = ampute(table, 0.2, "patterns", random_state=0).isna()
    counts = gaps.value_counts()
    assert set(counts.index) == set(table.isna().value_counts().index)
    assert gaps["a"].sum() / gaps["f"].sum() == pytest.approx(3, abs=0.5)
    assert 1 - (~gaps).sum().sum() / table.count().sum() == pytest.approx(0.2, abs=0.001)
    with pytest.warns(ImpuganWarning, match="could hide only"):
        ampute(table, 0.8, "patterns")


def test_outages_are_runs_in_time_within_groups():
    table = NUMBERS[["a", "b"]].assign(hour=np.arange(3000) // 2, site=["x", "y"] * 1500)
    shuffled = table.sample(frac=1, random_state=0)
    gaps = ampute(shuffled, 0.3, "outages", time="hour", group="site", random_state=0).sort_index().isna()
    assert gaps.mean().tolist() == [0.3, 0.3, 0, 0]
    edges = np.diff([False, *gaps["a"][::2], False, *gaps["a"][1::2], False]).nonzero()[0]
    lengths = edges[1::2] - edges[::2]
    assert lengths.max() <= 48 and 18 < lengths.mean() < 31


@pytest.mark.parametrize("mechanism", ["mar", "mnar"])
def test_any_kind_of_table_and_column_gets_the_same_gaps(mechanism):
    table = cohort(80).astype({"site": "category", "event": bool, "age": "Int64"})
    table = table.assign(day=pd.date_range("2020", periods=80), empty=np.nan)
    before, gappy = table.copy(), ampute(table, 0.3, mechanism, random_state=0)
    pd.testing.assert_frame_equal(table, before)
    assert gappy.drop(columns=["id", "event"]).dtypes.equals(table.drop(columns=["id", "event"]).dtypes)
    for other in (pl.from_pandas(table), pa.table(table)):
        result = ampute(other, 0.3, mechanism, random_state=0)
        assert type(result) is type(other) and result.schema == other.schema
        assert result.to_pandas().isna().equals(gappy.isna())
    assert np.isnan(ampute(np.arange(300).reshape(-1, 3), 0.3, mechanism)).any()


def test_long_whole_numbers_stay_exact():
    table = pd.DataFrame({"id": 2**60 + np.arange(50)})
    kept = ampute(table, 0.3, random_state=0)["id"].dropna()
    assert [int(value) - 2**60 for value in kept] == list(kept.index)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rate": 30}, "`rate` must be"),
        ({"random_state": -1}, "`random_state` must be a whole number, 0 or more"),
        ({"mechanism": "macr"}, "Did you mean"),
        ({"columns": ["z"]}, "Unknown column 'z'"),
        ({"mechanism": "outages"}, "needs `time`"),
        ({"mechanism": "patterns"}, "no pattern of gaps"),
        ({"mechanism": "mar", "rate": 0.8}, "keeps 2 of these 6 columns whole"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ImpuganError, match=message):
        ampute(NUMBERS, **arguments)
