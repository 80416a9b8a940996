"""Merging the parts of a report, and the table of wording."""

from hdselect.core.outcomes import OUTCOME_TYPES
from hdselect.report.content import Column, ReportPart, Section, merge_parts
from hdselect.report.wording import WORDING, get_wording
from hdselect.workflow.reading import read


def make_part(name):
    return ReportPart(findings=[name], sections=[Section(name, [])], columns={"shared": Column(name, "")})


def test_merge_parts_leading_part_moves_only_its_sections():
    parts = [make_part(name) for name in "abc"]
    merged = merge_parts(*parts, leading=[parts[2]])
    assert merged.findings == ("a", "b", "c")
    assert [section.title for section in merged.sections] == ["c", "a", "b"]
    assert merged.columns["shared"].label == "c"


def test_wording_every_outcome_type_has_row():
    assert set(WORDING) == set(OUTCOME_TYPES)


def test_get_wording_braces_in_names_are_kept(cohort):
    labels = (cohort["y"] > 0).map({False: "{0}", True: "{case}"})
    dataset = read(cohort.drop(columns="y").assign(**{"{y}": labels}), outcome="{y}", positive="{case}")
    assert get_wording(dataset).headline_name == "{y} ({case} against {0})"
