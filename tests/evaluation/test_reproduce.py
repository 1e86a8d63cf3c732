from types import SimpleNamespace
from unittest import mock
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from impugan import ImpuGAN
from impugan.cli.app import app

FETCH = "impugan.evaluation.reproduction.datasets.fetch_openml"


def like_pima(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((200, 7)).round(3), columns=list("abcdefg"))
    table.insert(0, "births", rng.integers(3, size=200))
    return table.assign(outcome=pd.Categorical(np.where(table["a"] > 0.5, "yes", "no")))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    like_pima().to_csv("pima.csv", index=False)
    with mock.patch(FETCH, side_effect=URLError("offline")):
        yield tmp_path


def reproduce(options):
    return CliRunner().invoke(app, ["reproduce", "--dataset", "pima", *options.split()])


def test_the_whole_grid_is_run_and_set_beside_the_published_figures(folder):
    result = reproduce("--data . --method mean --table 1 --table 3")
    scores = pd.read_csv("reproduction/scores.csv").query("measure == 'MAE'")
    assert len(scores) == 15
    assert scores["value"].mean() == pytest.approx(0.25, abs=0.03)  # of a uniform variable from its mean
    assert f"{scores['value'].mean():.3f} (0.16)" in result.stdout
    assert "| undefined (null) |" in (folder / "reproduction/tables.md").read_text()


def test_an_interrupted_run_resumes_without_fitting_again():
    options = "--data . --quick --method paper --epochs 2 --table 2"
    transform, calls = ImpuGAN.transform, []

    def interrupt_the_second(self, table):
        calls.append(table)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return transform(self, table)

    with mock.patch.object(ImpuGAN, "transform", interrupt_the_second):
        assert reproduce(options).exit_code == 130
        with mock.patch.object(ImpuGAN, "fit", side_effect=AssertionError):
            resumed = reproduce(options)
    assert resumed.exit_code == 0 and len(calls) == 4
    assert resumed.stdout == reproduce(f"{options} -o fresh").stdout


def test_results_for_other_data_arent_reused():
    options = "--data . --quick --method mean --table 1"
    first = reproduce(options).stdout
    like_pima(1).to_csv("pima.csv", index=False)
    assert reproduce(options).stdout != first


def test_table_four_has_real_filled_and_sampled_training_rows():
    assert reproduce("--data . --quick --method paper --epochs 2 --mechanism mcar --table 4").exit_code == 0
    scores = pd.read_csv("reproduction/scores.csv").query("measure == 'forest'").set_index("case")["value"]
    assert list(scores.index) == ["complete", "train mcar 0.3", "unconditional", "hard-conditioned"]
    assert scores["complete"] > 0.95 > scores["unconditional"]


def test_without_a_folder_the_table_comes_from_openml():
    options = "--quick --method random --table 2"
    with mock.patch(FETCH, return_value=SimpleNamespace(frame=like_pima())) as fetch:
        downloaded = reproduce(options)
    fetch.assert_called_once_with("diabetes", version=1, as_frame=True)
    assert downloaded.stdout == reproduce(f"{options} --data . -o local").stdout != ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "with --data"),
        ("--data nowhere", "no such file"),
        ("--data . --dataset heart", "heart.csv: It has 9 columns"),
        ("--data . --method gian", "Did you mean 'gain'"),
    ],
)
def test_problems_are_named(options, message):
    like_pima().to_csv("heart.csv", index=False)
    result = reproduce(options)
    assert result.exit_code == 1 and message in result.stderr
