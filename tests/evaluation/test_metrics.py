import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats.contingency import association
from sklearn.metrics import mutual_info_score

from impugan import ImpuganError, metrics

TRUTH = pd.DataFrame({"x": [0.0, 2, 4, 10], "kind": list("aabb")})
FILLED = pd.DataFrame({"x": [0.0, 5, 8, 10], "kind": list("abbb")})
MASK = pd.DataFrame({"x": [False, True, True, False], "kind": [True, True, False, False]})


def related(seed, rows=300, levels=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    columns = {"x": x, "y": x + rng.normal(size=rows), "sign": np.where(x > 0, "up", "down")}
    return pd.DataFrame(columns | {"code": rng.integers(levels, size=rows).astype(str)})


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas, pa.table])
def test_the_papers_measures_by_hand(convert):
    tables = [convert(table) for table in (TRUTH, FILLED, MASK)]
    assert metrics.rmse(*tables) == pytest.approx(math.sqrt((0.3**2 + 0.4**2) / 2))
    assert metrics.mae(*tables) == pytest.approx(0.35)
    assert metrics.emd(*tables) == pytest.approx(0.35)
    assert metrics.ks(*tables) == 1
    of_levels = (math.log2(4 / 3) + math.log2(2 / 3) / 2 + 1 / 2) / 2
    assert metrics.jsd(*tables) == pytest.approx((1 + of_levels) / 2)


def test_arrays_dates_and_columns_in_another_order():
    arrays = (table[["x"]].to_numpy() for table in (TRUTH, FILLED, MASK))
    dates = (pd.to_datetime(table["x"], unit="D").to_frame() for table in (TRUTH, FILLED))
    assert metrics.mae(*arrays) == metrics.mae(*dates, MASK) == pytest.approx(0.35)
    assert metrics.mae(TRUTH, FILLED[["kind", "x"]], MASK.to_numpy()) == pytest.approx(0.35)


def test_the_proper_score_by_hand():
    scores = metrics.proper_score_by_column(TRUTH, [FILLED, FILLED.assign(x=[0, 1, 6, 10])], MASK)
    by_cell = [(3 + 1) / 2 - 4 / 2, (4 + 2) / 2 - 2 / 2]
    assert scores == pytest.approx({"x": np.mean(by_cell) / np.std([0, 2, 4, 10]), "kind": 0.5})


@pytest.mark.parametrize("draws", [2, 10])
def test_the_proper_score_of_the_right_distribution_is_its_crps_however_many_draws(draws):
    truth, *completions = np.random.default_rng(0).normal(size=(draws + 1, 20_000, 1))
    assert metrics.proper_score(truth, completions, truth < 99) == pytest.approx(math.pi**-0.5, abs=0.015)


@pytest.mark.parametrize("levels", [3, 150])
def test_energy_distance_against_scipy(levels):
    truth, other = related(0, levels=levels), related(1, levels=levels)
    other[:100] = truth[:100]
    both = pd.concat([truth, other])
    numbers = (both[["x", "y"]] - truth[["x", "y"]].mean()) / truth[["x", "y"]].std(ddof=0)
    first, second = np.split(np.hstack([numbers, pd.get_dummies(both[["sign", "code"]]) / math.sqrt(2)]), 2)
    expected = 2 * cdist(first, second).mean() - cdist(first, first).mean() - cdist(second, second).mean()
    assert metrics.energy_distance(truth, other) == pytest.approx(expected, rel=1e-4)


def test_detection_sees_impossible_combinations_but_not_rounding_errors():
    truth = related(0, 600).round(1)
    assert metrics.detection_auc(truth, truth.assign(x=truth["x"] * (1 + 1e-13))) == pytest.approx(
        0.5, abs=0.08
    )
    assert metrics.detection_auc(truth, truth.assign(x=-truth["x"])) > 0.95


def test_relations_against_scipy_and_scikit_learn():
    tables = related(0), related(1)

    def change(statistic):
        return pytest.approx(abs(statistic(tables[0]) - statistic(tables[1])))

    assert metrics.pearson_deviation(*tables) == change(lambda table: table["x"].corr(table["y"]))
    assert metrics.chi_square_deviation(*tables) == change(
        lambda table: association(pd.crosstab(table["sign"], table["code"]).to_numpy())
    )
    assert metrics.mutual_information_deviation(*(table[["sign", "code"]] for table in tables)) == change(
        lambda table: mutual_info_score(table["sign"], table["code"])
    )


def test_what_is_undefined_is_nan():
    truth = related(0)
    constant = truth.mask(hidden := np.random.default_rng(0).random(truth.shape) < 0.3).fillna(truth.iloc[0])
    assert math.isnan(metrics.pearson_deviation(truth, constant, hidden))
    assert math.isnan(metrics.chi_square_deviation(truth, constant, hidden))
    assert metrics.mutual_information_deviation(truth, constant, hidden) > 0.1
    assert math.isnan(metrics.rmse(truth[["sign"]], constant))
    assert math.isnan(metrics.emd(truth, constant, hidden & False))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 100), st.floats(0.01, 1e6), st.floats(-1e6, 1e6))
def test_units_dont_matter_and_the_truth_scores_zero(seed, scale, shift):
    truth, filled = np.random.default_rng(seed).normal(size=(2, 30, 2))
    truth[0, 0] = np.nan
    for measure in (
        metrics.rmse,
        metrics.emd,
        metrics.ks,
        metrics.pearson_deviation,
        metrics.energy_distance,
    ):
        assert measure(truth, truth) == 0
        assert measure(truth * scale + shift, filled * scale + shift) == pytest.approx(
            measure(truth, filled), 1e-3
        )


@pytest.mark.parametrize(
    ("completed", "mask", "message"),
    [
        (FILLED[["x"]], MASK, "lacks 'kind'"),
        (FILLED[:3], MASK, "3 rows"),
        (FILLED.mask(MASK), MASK, "'x' still has gaps"),
        (FILLED.assign(x="many"), MASK, "'x' holds String"),
        (FILLED, FILLED, "mask must hold true"),
    ],
)
def test_tables_that_dont_line_up_are_errors(completed, mask, message):
    with pytest.raises(ImpuganError, match=message):
        metrics.rmse(TRUTH, completed, mask)


def test_the_split_is_stratified_and_shares_no_row():
    table = pd.DataFrame({"x": range(200), "label": ["rare"] * 20 + ["common"] * 180})
    train, test = metrics.split(table, "label")
    assert test["label"].value_counts().to_dict() == {"common": 45, "rare": 5}
    assert sorted([*train["x"], *test["x"]]) == list(range(200))


def test_downstream_models_learn_from_the_training_rows_alone():
    train, test = metrics.split(related(0, 400), "sign")
    train.loc[train.index[:20], ["y", "code"]] = np.nan
    flipped = train.assign(sign=train["sign"].map({"up": "down", "down": "up"}))
    assert min(metrics.downstream_accuracy(train, test.assign(code="unseen"), "sign").values()) > 0.85
    assert metrics.downstream_accuracy(flipped, test, "sign", models=["svm"])["svm"] < 0.1


def test_downstream_regression_reaches_the_explained_share():
    train, test = metrics.split(related(0, 600).eval("y = 1000 * y"), "y", stratify=False)
    scores = metrics.downstream_r2(train, test, "y", models=["svm", "mlp"])
    assert scores == pytest.approx({"svm": 0.5, "mlp": 0.5}, abs=0.13)
    with pytest.raises(ImpuganError, match="doesn't hold numbers"):
        metrics.downstream_r2(train, test, "sign")
