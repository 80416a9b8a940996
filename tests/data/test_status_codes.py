"""Each value of a survival status is the event, a competing event or censoring, or else the read stops."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hdselect as hd


def read_statuses(levels, **options):
    rng = np.random.default_rng(0)
    n_samples = 12 * len(levels)
    table = pd.DataFrame(rng.normal(size=(n_samples, 3))).add_prefix("g")
    table = table.assign(months=rng.exponential(10, n_samples), status=levels * 12)
    return hd.read(table, outcome="months", event="status", **options)


@pytest.mark.parametrize(
    ("levels", "options", "expected"),
    [
        ([0, 1, 2], {"event_value": 1}, "-e+"),
        ([0, 1, 2, 3], {"event_value": 2}, "-+e+"),
        ([0, 1, 2], {"event_value": "1,2"}, "-ee"),
        ([0, 1, 2], {"event_value": 1, "censored_value": [0, 2]}, "-e-"),
        ([1, 2, 3], {"event_value": 1, "censored_value": 3}, "e+-"),
        ([1, 2], {"event_value": 2}, "-e"),
        ([1, 2], {"event_value": 1, "censored_value": 2}, "e-"),
        (["alive", "Lost to follow-up", "relapse", "died", "transplant"], {"event_value": "relapse"}, "--e++"),
        (["no relapse", "relapse", "death without relapse", "non-relapse death"], {"event_value": "relapse"}, "-e++"),
        (["alive", "dead", "withdrawn"], {"event_value": "dead"}, "-e-"),
        (["alive", "dead", "Dead"], {"event_value": "dead"}, "-ee"),
        (["relapse", "death"], {"event_value": "relapse"}, "e+"),
        (["0:LIVING", "1:RELAPSED", "2:DECEASED"], {"event_value": 1}, "-e+"),
        (["0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"], {"event_value": 1}, "-e"),
        (["censor", "pcm", "death"], {"event_value": "pcm"}, "-e+"),
        (["moved", "pcm", "other"], {"event_value": "pcm", "censored_value": "moved"}, "-e+"),
        (["alive", "dead", "died"], {}, "-ee"),
    ],
)
def test_read_known_statuses_marks_events_and_competing_events(levels, options, expected):
    """In `expected`, e is the event, + a competing event and - censoring."""
    y = read_statuses(levels, **options).y.head(len(levels))
    meanings = np.select([y["event"], y.get("competing", np.zeros(len(y), dtype=bool))], ["e", "+"], "-")
    assert "".join(meanings) == expected
    assert ("competing" in y) == ("+" in expected)


@pytest.mark.parametrize(
    ("levels", "options", "message"),
    [
        ([1, 2, 3], {"event_value": 1}, "whether 2 or 3 means .* censored_value="),
        ([0, 1, 9], {"event_value": 1, "numeric": "status"}, "whether 9 means .* censored_value='0'"),
        (["alive", "dead", "moved"], {"event_value": "dead"}, "whether moved means"),
        (["alive", "dead", "died"], {"event_value": "dead"}, "whether died means"),
        (["alive", "dead", "graft lost"], {"event_value": "dead"}, "whether graft lost means"),
        (["alive", "dead", "alive with relapse"], {"event_value": "dead"}, "whether alive with relapse means"),
        (["alive", "dead", "relapse"], {}, "more than one kind of event.*event_value='dead,relapse'"),
        ([0, 1, 2], {"event_value": 1, "censored_value": "0,1"}, "censored_value names 1, which marks the event"),
        ([0, 1, 2], {"event_value": 1, "censored_value": "0,5"}, "censored_value='5' is not among"),
    ],
)
def test_read_ambiguous_statuses_raises_and_names_option(levels, options, message):
    with pytest.raises(hd.InputError, match=message):
        read_statuses(levels, **options)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (["alive", "dead"], "Took status = dead as the event: 12 events and 12 censored."),
        (
            ["alive", "dead", "lost"],
            "Took status = dead as the event and alive or lost as censored: 12 events and 24 censored.",
        ),
        (
            ["alive", "dead", "transplant"],
            "Took status = dead as the event, transplant as competing and alive as censored: 12 events, 12 competing "
            "and 12 censored.",
        ),
    ],
)
def test_read_survival_note_names_each_meaning(levels, expected):
    notes = read_statuses(levels, event_value="dead").notes
    assert [note.text for note in notes if note.kind == "event"] == [expected]


def test_read_censored_value_without_event_raises():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "y"])
    with pytest.raises(hd.InputError, match="censored_value needs event="):
        hd.read(table, outcome="y", censored_value=0)


def test_dataset_with_both_events_in_one_row_raises():
    dataset = read_statuses([0, 1, 2], event_value=1)
    with pytest.raises(hd.InputError, match="0 wherever event is 1"):
        hd.analyse(replace(dataset, y=dataset.y.assign(competing=True)))
