"""Where and when a bar appears. A clock that the tests set stands in for slow work."""

import io
import sys

import pytest

from repdiff.progress import format_duration, progress_bar


class Stream(io.StringIO):
    terminal = False

    def isatty(self):
        return self.terminal


@pytest.fixture
def shown(monkeypatch):
    """What standard error gets from four steps of 250 samples that take `seconds` each."""

    def run(place, seconds, total=1000, **options):
        now, stream = [0.0], Stream()
        stream.terminal = place == "terminal"
        with monkeypatch.context() as patch:
            patch.setattr("time.monotonic", lambda: now[0])
            patch.setattr(sys, "stderr", stream)
            patch.setenv("COLUMNS", "60")
            if place == "notebook":
                patch.setitem(sys.modules, "ipykernel", sys)
            with progress_bar("[b]work", total, "samples", **options) as advance:
                for _ in range(4):
                    now[0] += seconds
                    advance(250)
        return stream.getvalue()

    return run


@pytest.mark.parametrize(("place", "seconds"), [("terminal", 0.1), ("notebook", 0.1), ("log", 7)])
def test_short_work_shows_nothing(shown, place, seconds):
    assert shown(place, seconds) == ""


@pytest.mark.parametrize("place", ["terminal", "notebook"])
def test_slow_work_draws_over_one_line_and_erases_it(shown, place):
    text = shown(place, 1)
    _, *drawn, blank, rest = text.split("\r")
    assert "500/1,000" in drawn[1]
    assert (len(drawn), blank, rest) == (4, " " * len(drawn[-1]), "")
    assert not {"\n", "\x1b"} & set(text)
    assert place == "notebook" or len(blank) < 60


def test_a_log_gets_a_line_every_half_minute_with_the_time_taken_and_left(shown):
    lines = shown("log", 30).split("\n")
    assert lines[0].startswith("[b]work  25%")
    assert lines[0].endswith("250/1,000 samples, 30 s, 90 s left")
    assert lines[2].endswith("750/1,000 samples, 90 s, 30 s left")
    assert not any("\r" in line for line in lines)


def test_without_a_total_the_bar_only_counts(shown):
    assert shown("log", 10, total=None).startswith("[b]work 750 samples, 30 s\n")


@pytest.mark.parametrize(
    ("when", "places"),
    [("always", {"terminal", "log"}), ("interactive", {"terminal"}), ("never", set())],
)
def test_a_bar_that_is_asked_for_stays_however_short_the_work(shown, when, places):
    texts = {place: shown(place, 0, when=when) for place in ("terminal", "log")}
    assert {place for place, text in texts.items() if text} == places
    assert all("100%" in texts[place] and texts[place].endswith("\n") for place in places)


def test_a_time_has_at_least_two_digits_in_the_unit_that_suits_it():
    written = [format_duration(seconds) for seconds in (0.44, 52.3, 150, 1500, 9000)]
    assert written == ["0.4 s", "52 s", "2.5 min", "25 min", "2.5 h"]
