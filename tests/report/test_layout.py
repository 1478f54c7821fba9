import pytest
from made_up_results import compare_rows, robustness_rows, write_results

from repdiff.pipeline.plan.studies import catalogue
from repdiff.report.figures import drawings, theme_for
from repdiff.report.layout import render
from repdiff.report.measurements import read_logs, read_studies
from repdiff.report.panels import layer_labels
from repdiff.report.settings import Style
from repdiff.report.style import Theme

LONG = {
    "google-bert/bert-base-uncased": ([f"encoder.layer.{n}" for n in range(12)], 1),
    "distilbert/distilbert-base-uncased": ([f"transformer.layer.{n}" for n in range(6)], 2),
}


def test_shortened_names_of_layers_stay_apart():
    layers = ["stem", "transformer.layer.5", *(f"block.{n}.attention.output.dense" for n in (0, 1))]
    labels = layer_labels(layers, Theme(Style()))
    assert labels == ["stem", "…layer.5", "3 …output.dense", "4 …output.dense"]


@pytest.mark.long
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("style", [Style(columns=1), Style(venue="neurips", font="sans")])
def test_nothing_leaves_its_figure_and_no_legend_covers_a_panel(tmp_path, style):
    made_up = {"robustness": robustness_rows(), "compare": compare_rows(LONG)}
    folder = write_results(tmp_path, ["initialisation"], **made_up) / "measurements"
    studies, logs = read_studies(folder, style, catalogue()), read_logs(folder)
    theme = theme_for(studies, style)
    with theme.applied():
        for drawing in (found for study in studies for found in drawings(study, logs, theme)):
            render(figure := drawing.figure, [])
            width, height = figure.get_size_inches()
            left, bottom, right, top = figure.get_tightbbox().extents
            assert (width, height < 8.5) == (style.inches, True), drawing.ending
            assert min(left, bottom, width - right, height - top) > -0.005, drawing.ending
            for box in (legend.get_window_extent() for legend in figure.legends):
                assert not any(box.overlaps(ax.get_tightbbox()) for ax in figure.axes)
