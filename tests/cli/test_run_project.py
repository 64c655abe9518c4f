import pandas as pd
from experiments import experiment


def test_run_writes_the_results_goes_on_after_a_failure_and_resumes(run, tmp_path):
    project = experiment(tmp_path)
    project.file("a1").rename(tmp_path / "away.tif")
    line = "run study.mixtures -o results --objects 2 --split --min-size auto --no-shapes"
    assert "a1.tif is missing" in run(line, code=1).output
    assert pd.read_csv("results/objects.csv").groupby("image").size().tolist() == [2, 4]
    assert "could not be analysed" in (tmp_path / "results" / "report.html").read_text("utf-8")

    project.find_missing(tmp_path)
    assert "Done: 1. Finished earlier: 2." in run(line).output
    assert pd.read_csv("results/measurements.csv")["objects"].dropna().tolist() == [2, 3, 4]
    assert project.objects is None

    run("run study.mixtures -o results")
    assert "objects" not in pd.read_csv("results/measurements.csv")
    assert pd.read_csv("results/objects.csv").empty


def test_run_refuses_before_any_work(run, tmp_path):
    assert "There is no project" in run("run typo.mixtures -o results", code=2).output
    assert list(tmp_path.iterdir()) == []
    experiment(tmp_path)
    assert "classes are [1, 2]" in run("run study.mixtures -o out --objects 7", code=2).output
