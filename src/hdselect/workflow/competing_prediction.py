"""Predict the hazard of competing events for new samples, from a saved model."""

from dataclasses import replace
from typing import TYPE_CHECKING

from hdselect.arrays import Array
from hdselect.core.incidence import CauseRisks, CompetingHazard
from hdselect.io import column_lookup
from hdselect.io.messages import DataMessage, format_list
from hdselect.io.table import RawTable

if TYPE_CHECKING:
    from hdselect.workflow.saved_model import SavedModel


def predict_competing_risks(
    model: SavedModel, table: RawTable, stratum_indices: Array | None, notes: list[DataMessage], extrapolate: bool
) -> CauseRisks:
    """Return the hazard of the competing events for each row of the raw `table`, and append to `notes`."""
    hazard = _choose_competing_hazard(model, table, notes)
    transform_notes: list[DataMessage] = []
    competing_model = replace(model, variables=hazard.variables, coef=hazard.coef)
    values = competing_model.transform_table(table, transform_notes, extrapolate)
    notes += [note for note in transform_notes if note.warning and note not in notes]
    return hazard.compute_risks(values, stratum_indices)


def list_usable_hazards(model: SavedModel, table: RawTable) -> list[CompetingHazard]:
    """Return those of the model's `competing_hazards` whose columns `table` has."""
    hazards = list(model.competing_hazards)
    return hazards if not hazards or _choose_competing_hazard(model, table, []) is hazards[0] else hazards[-1:]


def _choose_competing_hazard(model: SavedModel, table: RawTable, notes: list[DataMessage]) -> CompetingHazard:
    """Return the whole model of the competing events or, if `table` lacks its columns, the reduced one with a note."""
    whole, reduced = model.competing_hazards[0], model.competing_hazards[-1]
    extra_variables = [name for name in whole.variables if name not in reduced.variables]
    columns = model.pipeline.get_input_columns(extra_variables)
    present_markers = model.pipeline.list_present_markers(table)
    absent = column_lookup.find_missing_names(columns, [column_lookup.deduplicate_names(table.names)])
    absent = [name for name in absent if name not in present_markers]
    if not absent:
        return whole
    text = (
        f"{table.source} lacks {format_list(absent)}, so the hazard of the competing events was predicted without "
        f"{format_list(extra_variables, 10)}. The incidences hold for samples that are like those of training in that."
    )
    notes.append(DataMessage("competing_columns", text, absent, warning=True))
    return reduced
