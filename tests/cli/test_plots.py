from pathlib import Path

import pytest
from matplotlib import pyplot
from PIL import Image

from nevel.cli import main


@pytest.fixture
def figures(tmp_path, monkeypatch):
    """The figures that the commands make, in a folder with two monitors' files."""
    monkeypatch.chdir(tmp_path)
    Path("_$a^$.series.txt").write_text("0 3\n10 2\n")
    Path("b.timer.txt").write_bytes(b"\xef\xbb\xbf0 60 10 60\r\n10 120 10 180\r\n\r\n")
    pyplot.switch_backend("agg")
    kept, close = [], pyplot.close
    monkeypatch.setattr(pyplot, "close", lambda figure: (kept.append(figure), close(figure)))
    return kept


def test_series_are_drawn_with_their_labels_and_limits(figures):
    line = "plot_series _$a^$.series.txt b.timer.txt -o p/a -t T -x X -B 1 -R 20"
    assert main(line.split()) == 0
    (axes,) = figures[-1].axes
    assert [list(line.get_ydata()) for line in axes.lines] == [[3, 2], [60, 120]]
    assert (axes.get_title(), axes.get_xlabel(), len(axes.get_legend().texts)) == ("T", "X", 2)
    assert (axes.get_ylim()[0], axes.get_xlim()[1]) == (1, 20)
    assert Image.open("p/a.png").format == "PNG"


@pytest.mark.parametrize(("flags", "values"), [("", [60, 120]), ("-e -u m", [1, 3])])
def test_times_are_drawn_by_lap_or_in_all(figures, flags, values):
    assert main(f"plot_timer b.timer.txt -l B -o a.svg {flags}".split()) == 0
    assert list(figures[-1].axes[0].lines[0].get_ydata()) == values
    assert "<svg" in Path("a.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot_timer _$a^$.series.txt -e -o a.png", "series.txt is not a file of this kind"),
        ("plot_series empty.txt -o a.png", "empty.txt is not a file of this kind"),
        ("plot_series b.timer.txt -l A -l B -o a.png", "1 file(s) but 2 label(s)"),
        ("plot_series b.timer.txt -o a.xyz", "a.xyz: cannot use the extension"),
        ("plot_series b.timer.txt", "Name a picture with -o"),
    ],
)
def test_a_fault_is_named(figures, capsys, line, message):
    Path("empty.txt").touch()
    assert main(line.split()) == 255
    assert message in capsys.readouterr().err
    assert not list(Path().glob("a.*"))
