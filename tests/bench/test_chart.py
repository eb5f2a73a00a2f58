from bench.chart import CHART, DOCS, draw


def test_the_chart_shows_the_figures_in_the_docs():
    drawn = draw((DOCS / "performance.md").read_text())
    assert CHART.read_text() == drawn, "run `python -m bench.chart`"
