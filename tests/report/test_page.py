import json
import warnings
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from ending import EndingIn

from marginfold import AutoClassifier, HoKashyapClassifier
from marginfold.cli.main import main
from marginfold.evaluation.nested import HeldOut, fit_and_estimate
from marginfold.evaluation.outer_folds import outer_folds
from marginfold.report.page import write_train_report
from marginfold.tables.dataset import Dataset

AWKWARD = ["<script>alert(1)</script>", r"$\frac$ & 5", "轴承 عطل"]


class Page(HTMLParser):
    """The tags, links and text of a report, and the text of each section by its heading."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.sections = [], [], {"": []}
        self.current = self.sections[""]
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        if text.strip() and self.tags[-1] == "h2":
            self.current = self.sections.setdefault(text.split(":")[0], [])
        elif text.strip() and self.tags[-1] != "style":
            self.current.append(text)


def report_of(tmp_path, *arguments):
    assert main([*map(str, arguments), "--report", str(tmp_path / "report.html")]) == 0
    page = Page(tmp_path / "report.html")
    assert all(link.startswith(("#", "data:image/png")) for link in page.links)
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    return page


@pytest.mark.filterwarnings("error")
def test_train_keeps_names_as_text_and_finds_a_wrong_label(tmp_path, capsys):
    codes = np.arange(60) % 3
    values = np.random.default_rng(0).normal(size=(60, 2)) + 9 * np.eye(3)[codes, :2]
    frame = pd.DataFrame(values, columns=["<img src=x>", "温度 $x^$"])
    codes[41] = 0
    path = tmp_path / "a&b.csv"
    frame.assign(label=np.array(AWKWARD)[codes]).to_csv(path, index=False)
    page = report_of(
        tmp_path, "train", path, "-o", tmp_path / "m", "--method", "ho-kashyap", "--json"
    )
    output = capsys.readouterr()
    assert "warning" not in output.err
    assert f"{json.loads(output.out)['accuracy']:.1%}" in page.sections["Accuracy on new data"]
    assert "a&b.csv" in page.sections[""]
    assert set(AWKWARD) <= set(page.sections["Which classes are confused"])
    assert set(frame.columns) <= set(page.sections["Features that matter"])
    assert page.sections["Most confidently wrong"][5:8] == ["42", AWKWARD[0], AWKWARD[2]]
    assert "Iteration" in page.sections["Tuning"]


def test_the_report_says_all_that_the_terminal_says(tmp_path, capsys, monkeypatch):
    def warning_fit(self, X, y, groups):
        warnings.warn("Something stalled.", stacklevel=1)
        return fit(self, X, y, groups=groups)

    fit, rng = AutoClassifier.fit, np.random.default_rng(0)
    monkeypatch.setattr(AutoClassifier, "fit", warning_fit)
    for name in ("a.csv", "b.csv"):
        frame = pd.DataFrame({"x": rng.normal(size=60), "k": 1, "label": np.arange(60) % 4 == 0})
        frame.to_csv(tmp_path / name, index=False)
    options = "-o", tmp_path / "m", "--method", "ho-kashyap", "--test", tmp_path / "b.csv"
    page = report_of(tmp_path, "train", tmp_path / "a.csv", *options)
    printed = capsys.readouterr()
    assert "not clearly better" in printed.out
    assert page.sections["Summary"] == printed.out.splitlines()
    for note in ("Left out 'k'", "Something stalled."):
        assert note in printed.err
        assert note in " ".join(page.sections[""])
    assert "60 labelled rows" in page.sections["Accuracy on a separate file"][0]


def test_the_demo_says_that_it_is_simulated_and_shows_the_whole_study(tmp_path, capsys):
    page = report_of(tmp_path, "demo")
    printed = capsys.readouterr().out
    for text in (printed, " ".join(page.sections[""])):
        assert "The data are simulated" in text
        assert "not the paper's" in text
    assert "140 rows, 96 features, 4 classes" in printed
    assert printed.splitlines()[-1] in page.sections["Accuracy on new data"]
    accuracy = page.sections["Accuracy on new data"][2]
    assert 90 < float(accuracy.rstrip("%")) < 100
    assert "switch against the rest" in page.sections["Every method, class by class"]
    assert {"R1", "X4", "shelling"} <= set(page.sections["The signals"])
    assert {"Iteration", "C", "τ = 0.5"} <= set(page.sections["Tuning"])
    assert "descriptor" in " ".join(page.sections["Features selected"])
    assert "Rows screened" in page.sections


def test_compare_shows_a_margin_that_does_not_exist(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(40, 2)), columns=["a", "b"])
    frame.assign(label=["no", "yes"] * 20).to_csv(tmp_path / "noise.csv", index=False)
    page = report_of(tmp_path, "compare", tmp_path / "noise.csv")
    assert "not separable" in page.sections["Every method, class by class"]


def test_a_report_stays_small_with_many_classes_and_rows(tmp_path):
    y = np.arange(520) % 26
    data = Dataset(np.random.default_rng(0).normal(size=(520, 30)) + 2 * np.eye(30)[y], y)
    chain = EndingIn(HoKashyapClassifier(max_iter=1))
    model, few = fit_and_estimate(chain, data, outer_folds(data))
    many = np.tile(np.arange(520), 200)
    held_out = HeldOut(few.classes, few.rows[many], few.truth[many], few.scores[many])
    write_train_report(tmp_path / "report.html", data, model, held_out, [], {})
    assert (tmp_path / "report.html").stat().st_size < 200_000
    assert len(Page(tmp_path / "report.html").sections["Most confidently wrong"]) == 5 + 15 * 4
