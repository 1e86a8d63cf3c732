import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from impugan import ImpuganError


def test_every_kind_of_condition_is_met(model):
    where = {
        "sex": "Female",
        "site": ["north", "west"],
        "age": (30, 40),
        "sbp": 131,
        "chol": (None, 5),
        "weight": [60, 70],
    }
    rows = model.sample(500, where=where)
    assert len(rows) == 500 and rows.notna().all(axis=None)
    assert set(rows["sex"]) == {"Female"} and set(rows["site"]) == {"north", "west"}
    assert set(rows["age"]) == set(range(30, 41)) and set(rows["sbp"]) == {131}
    assert rows["chol"].max() <= 5 and set(rows["weight"]) == {60, 70}


def test_conditions_shift_the_other_columns(model):
    heights = [model.sample(2_000, where={"sex": sex})["height"].mean() for sex in ("Male", "Female")]
    assert heights[0] - heights[1] == pytest.approx(13, abs=2.5)
    assert model.sample(2_000, where={"height": (180, None)})["sex"].eq("Male").mean() > 0.9


def test_a_range_beyond_the_data_is_met_too(model):
    ages = model.sample(300, where={"age": (90, 100)})["age"]
    assert ages.between(90, 100).all() and ages.nunique() > 5


def test_a_sample_can_be_empty_or_reseeded(model):
    assert model.sample(0).shape == (0, 9)
    assert model.sample(9).equals(model.sample(9)) and not model.sample(9).equals(
        model.sample(9, random_state=5)
    )


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"sx": "Male"}, "Unknown column 'sx'"),
        ({"sex": "Mail"}, "Unknown level 'Mail' in column 'sex'"),
        ({"age": "old"}, "'age' needs a number"),
        ({"age": (50, 40)}, "No value of column 'age' lies between"),
        ({"id": 3}, "'id' isn't modelled"),
    ],
)
def test_an_impossible_condition_is_a_clear_error(model, where, message):
    with pytest.raises(ImpuganError, match=message):
        model.sample(5, where=where)


def test_samples_follow_the_population_when_gaps_depend_on_another_column(quick):
    rng = np.random.default_rng(0)
    x = rng.normal(size=6_000)
    y = x + rng.normal(0, 0.6, 6_000)
    table = pd.DataFrame({"x": x, "y": np.where(rng.random(6_000) < expit(2 * x), np.nan, y)})
    assert table["y"].mean() < -0.5
    imputer = quick().fit(table)
    assert imputer.sample(20_000)["y"].mean() == pytest.approx(y.mean(), abs=0.15)
    assert imputer.sample(5_000, where={"y": 0.5})["x"].mean() == pytest.approx(0.5 / 1.36, abs=0.12)


def test_a_column_with_an_empty_name_is_sampled(people, brief):
    table = people[["age", "chol"]].rename(columns={"chol": ""})
    assert list(brief().fit(table).sample(3).columns) == ["age", ""]
