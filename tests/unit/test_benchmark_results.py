from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

from benchmarks.results import Results, load, report, show
from benchmarks.tables import Column, Comparison, Table, spread

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("values", "text"),
    [([1500, 1000, 1200], "1,200 (1,000 to 1,500)"), ([12], "12"), ([11.9, 12.1], "12")],
)
def test_a_range_is_given_only_if_its_ends_differ_as_printed(values, text):
    assert spread(values) == text


def test_a_ratio_is_taken_within_each_round():
    comparison = Comparison("work", "peer", ours=[1, 4, 9], theirs=[2, 1, 3])
    assert comparison.cells()[-1] == "3.00 (0.50 to 4.00)"


def test_saved_results_give_the_same_tables_and_plot_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    columns = [Column("count", axis="things"), Column("share", digits=2)]
    table = Table("case", columns, {"first": [[np.int64(3), 5, 4], [np.float32(0.25)]]})
    report("trial", Results([Comparison("work", "peer", [6], [3])], [table]))
    printed = capsys.readouterr().out
    assert "| work | peer | 6 | 3 | 2.00 |" in printed
    assert "| first | 4 (3 to 5) | 0.25 |" in printed

    plot_path = tmp_path / "runs/performance/trial.png"
    plot = plt.imread(plot_path)
    plot_path.unlink()
    show(plot_path.with_suffix(".json"))
    assert capsys.readouterr().out == printed
    np.testing.assert_array_equal(plt.imread(plot_path), plot)


def test_the_performance_page_gives_each_saved_result_once_and_shows_its_plot():
    page = (DOCS / "performance.md").read_text()
    paths = list((DOCS / "performance").glob("*.json"))
    assert paths
    for path in paths:
        results = load(path)
        rows = [comparison.cells() for comparison in results.comparisons]
        rows += [cells for table in results.tables for cells in table.cells()]
        for cells in rows:
            assert page.splitlines().count(f"| {' | '.join(cells)} |") == 1, cells
        assert f"](performance/{path.stem}.png)" in page
        assert path.with_suffix(".png").exists()
