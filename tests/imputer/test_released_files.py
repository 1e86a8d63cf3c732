"""A model file saved by any release must open in every later one, and give the fills it gave then."""

import io
from pathlib import Path

import pandas as pd
import pytest

from impugan import Fusion, ImpuGAN, Source

FOLDER = Path(__file__).parent / "released"
TABLE = """id,age,sex,site,smoker,height,weight,sbp,chol,event
1,71,Male,north,,168.3,,144,,0
2,60,,west,no,,83.8,,5.25,1
3,,Female,,no,160.2,66.3,,5.63,
4,39,Female,north,,,62.9,,,0
"""


def fills(path):
    table = pd.read_csv(io.StringIO(TABLE))
    if "fusion" in path.name:
        return Fusion.load(path).apply([Source(table.drop(columns="chol"), name="left")]).table
    return ImpuGAN.load(path).transform(table)


@pytest.mark.parametrize("name", ["1-hybrid", "1-ordered", "1-paper", "1-fusion"])
def test_a_released_file_gives_the_same_fills(name):
    expected = pd.read_csv(FOLDER / f"{name}.csv")
    found = pd.read_csv(io.StringIO(fills(FOLDER / f"{name}.impugan").to_csv(index=False)))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=0.01)
