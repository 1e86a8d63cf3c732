import numpy as np
import pandas as pd
import pytest

from impugan import ImpuganWarning, Source, fuse


def trio(rows, seed, link=0.95):
    """x and y each correlate 0.8 with z, and `link` with each other."""
    correlations = [[1, 0.8, 0.8], [0.8, 1, link], [0.8, link, 1]]
    cells = np.random.default_rng(seed).multivariate_normal(np.zeros(3), correlations, rows)
    return pd.DataFrame(cells, columns=["z", "x", "y"])


@pytest.fixture(scope="module")
def halves():
    return [trio(1000, 1).drop(columns="y"), trio(1000, 2).drop(columns="x")]


@pytest.fixture(scope="module")
def unbridged(halves):
    with pytest.warns(ImpuganWarning, match="No row has 'x with y'"):
        return fuse(halves, effort="fast", random_state=0)


def test_the_range_of_a_correlation_is_the_one_from_theory(unbridged):
    assert unbridged.never_together.to_dict("records")[0]["given"].tolist() == ["z"]
    [row] = unbridged.bounds.to_dict("records")
    assert [row[name] for name in ("low", "if_independent", "high")] == pytest.approx(
        [0.28, 0.64, 1], abs=0.04
    )
    assert row["fused"] == pytest.approx(unbridged.table["x"].corr(unbridged.table["y"]))
    assert row["fused"] == pytest.approx(0.64, abs=0.07)


def test_a_small_bridge_moves_the_link_toward_the_truth(halves, unbridged):
    bridged = fuse([*halves, trio(100, 3)], effort="fast", random_state=0)
    before, after = (
        fusion.table[:2000].corr(numeric_only=True).loc["x", "y"] for fusion in (unbridged, bridged)
    )
    assert bridged.never_together.empty and bridged.bounds.empty
    assert after > before + 0.33 * (0.95 - before)


def test_shares_of_levels_get_frechet_bounds_within_each_shared_level(combine):
    def source(name, shares):
        counts = {
            (z, level): round(1000 * p) for z, s in shares.items() for level, p in (("yes", s), ("no", 1 - s))
        }
        return pd.DataFrame(
            [cell for cell, count in counts.items() for _ in range(count)], columns=["z", name]
        )

    bounds = combine([source("x", {"a": 0.9, "b": 0.2}), source("y", {"a": 0.7, "b": 0.4})]).bounds
    [row] = bounds.query("first_level == 'yes' and second_level == 'yes'").to_dict("records")
    expected = [(0.6 + 0) / 2, (0.63 + 0.08) / 2, (0.7 + 0.2) / 2]
    assert [row[name] for name in ("low", "if_independent", "high")] == pytest.approx(expected, abs=0.005)


def test_sources_differ_for_real_but_get_no_invented_effect():
    low, high, lacking = trio(500, 1), trio(500, 2), trio(500, 3).drop(columns="y")
    gaps = np.arange(500) % 3 == 0
    sources = [part.assign(y=(part["y"] + shift).mask(gaps)) for part, shift in ((low, -1), (high, 1))]
    table = fuse([*sources, lacking], effort="fast", random_state=0).table
    filled = table[np.r_[gaps, gaps, np.ones(500, dtype=bool)]]
    effects = (filled["y"] - 0.95 * filled["x"]).groupby(filled["source"]).mean()
    assert effects.tolist() == pytest.approx([-1, 1, 0], abs=0.25)


def test_a_survey_s_weights_shape_the_fills_and_are_never_filled():
    rng = np.random.default_rng(0)
    survey = pd.DataFrame({"z": rng.normal(size=600), "y": ["rare", "common"] * 300, "w": [100, 900] * 300})
    fusion = fuse([Source(survey, weights="w"), trio(600, 1)[["z"]]], effort="fast", random_state=0)
    shares = [(table["y"][600:] == "common").mean() for table in fusion.impute(8)]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.06)
    assert fusion.table["w"][:600].tolist() == survey["w"].tolist() and fusion.table["w"][600:].isna().all()
