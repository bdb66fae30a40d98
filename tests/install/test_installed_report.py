"""An installation brings the plotting library and its licence."""


def test_a_report_is_made_from_the_installation_alone(prefix, root, run, tmp_path):
    library = prefix / "share/sce-chart.js"
    result = run(prefix / "bin/sce", "report", root / "paper_repro", "--out", "page.html")
    assert result.returncode == 0, result.stderr
    assert (library / "chart.min.js").read_text() in (tmp_path / "page.html").read_text()
    assert "Chart.js" in (library / "copyright").read_text()
