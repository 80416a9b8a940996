"""A file in any common dialect or format gives the same data as a plain CSV, or an error that names the cause."""

import gzip
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from file_fixtures import import_anndata

from hdselect.data.sources import read_table
from hdselect.io.options import ReaderOptions
from hdselect.io.table import RawTable


def assert_dataset_equal(dataset, cohort):
    assert dataset.X.columns.tolist() == cohort.columns[:-1].tolist()
    np.testing.assert_allclose(dataset.X, cohort.iloc[:, :-1], rtol=1e-12)
    np.testing.assert_allclose(dataset.y, cohort["y"], rtol=1e-12)
    assert dataset.X.index.tolist() == cohort.index.tolist()


def drop_index_name(text):
    return text[len("sample") + 1 :]


TEXT_DIALECTS = {
    "clean": lambda table: table.to_csv(),
    "tabs": lambda table: table.to_csv(sep="\t"),
    "pipes": lambda table: table.to_csv(sep="|"),
    "spaces": lambda table: table.to_csv(sep=" "),
    "aligned": lambda table: table.reset_index().to_string(index=False),
    "decimal commas": lambda table: table.to_csv(sep=";", decimal=","),
    "decimal commas and tabs": lambda table: table.to_csv(sep="\t", decimal=","),
    "decimal commas and spaces": lambda table: table.to_csv(sep=" ", decimal=","),
    "decimal commas in quotes": lambda table: table.to_csv(decimal=","),
    "all in quotes": lambda table: table.to_csv(quoting=1),
    "byte order mark": lambda table: "\ufeff" + table.to_csv(),
    "CRLF": lambda table: table.to_csv(lineterminator="\r\n"),
    "CR": lambda table: table.to_csv(lineterminator="\r"),
    "title": lambda table: 'Table 1, the 5" study\n\n' + table.to_csv(),
    "title from a spreadsheet": lambda table: "Table 1,,,,,,,\nExported,2024,,,,,,\n,,,,,,,\n" + table.to_csv(),
    "sep line": lambda table: "sep=;\n" + table.to_csv(sep=";"),
    "comments": lambda table: "# one\n#a,b,c,d,e,f,g,h\n" + table.to_csv() + "# end, at last\n",
    "a hundred comments": lambda table: "# note\n" * 100 + table.to_csv(),
    "header as a comment": lambda table: "# made by hand\n# " + table.to_csv(),
    "blank rows": lambda table: table.to_csv().replace("\nS1", "\n\n,,,,,,,\nS1") + "\n\n",
    "R": lambda table: drop_index_name(table.to_csv(sep="\t")),
    "R with spaces": lambda table: drop_index_name(table.to_csv(sep=" ")),
    "R under a title": lambda table: "Expression\n" + drop_index_name(table.to_csv()),
    "unnamed IDs": lambda table: table.to_csv(index_label=""),
    "row numbers": lambda table: table.reset_index().to_csv(),
    "padded": lambda table: table.to_csv().replace(",", "  ,  "),
    "separator at each end": lambda table: table.to_csv(lineterminator="\n").replace("\n", ",\n"),
    "separator at the rows' ends": lambda table: TEXT_DIALECTS["separator at each end"](table).replace(",\n", "\n", 1),
    "separator at the header's end": lambda table: table.to_csv().replace("\n", ",\n", 1),
    "units": lambda table: table.to_csv().replace("\n", "\n,mg,mg,,,,,kg\n", 1),
    "totals": lambda table: table.to_csv() + "Total,1,2,3,4,5,6,7\n",
    "footnote": lambda table: table.to_csv() + "Source: our laboratory\n",
    "typographic minus": lambda table: table.to_csv().replace("-", "\N{MINUS SIGN}"),
    "outcome in capitals": lambda table: table.rename(columns={"y": "Y"}).to_csv(),
    "samples in columns": lambda table: table.T.to_csv(),
    "samples in columns, from R": lambda table: table.T.to_csv(sep="\t")[1:],
    "IDs last": lambda table: table.assign(name=table.index).to_csv(index=False),
}


@pytest.mark.parametrize("dialect", TEXT_DIALECTS)
def test_read_text_dialects_returns_same_data(dialect, cohort, read):
    Path("data.txt").write_bytes(TEXT_DIALECTS[dialect](cohort).encode())
    assert_dataset_equal(read("data.txt"), cohort)


@pytest.mark.parametrize("seed", range(30))
def test_read_random_table_round_trips(seed, read):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(6, 80)
    n_columns = rng.integers(1, 12)
    values = rng.normal(size=(n_rows, n_columns + 1)) * 10.0 ** rng.integers(-8, 9, n_columns + 1)
    names = [rng.choice(["g", "a b", "x,y", 'q"', "é;", "=", "9-"]) + str(number) for number in range(n_columns)]
    table = pd.DataFrame(values, [f"0{number}" for number in range(n_rows)], [*names, "y"])
    saved = table.T if rng.random() < 0.5 else table
    saved.to_csv("data.csv", sep=rng.choice([",", ";", "\t"]), decimal=rng.choice([".", ","]))
    assert_dataset_equal(read("data.csv"), table)


def write_spss(table, path):
    import pyreadstat

    pyreadstat.write_sav(table.reset_index(), path)


def write_spss_portable(table, path):
    import pyreadstat

    pyreadstat.write_por(table.reset_index(), path)


def write_sas(table, path):
    import pyreadstat

    pyreadstat.write_xport(table.reset_index(), path)


def write_r(table, path):
    import rdata

    frame = table.set_axis(table.index.astype(object)).rename_axis(None)
    if path.endswith(".rds"):
        rdata.write_rds(path, frame)
    else:
        rdata.write_rda(path, {"study": frame})


def write_anndata(table, path):
    from scipy import sparse

    anndata = import_anndata()
    obs = table[["y"]].assign(batch="one", depth=np.linspace(0, 1, len(table)))
    genes = table.drop(columns="y")
    anndata.AnnData(sparse.csr_matrix(genes), obs, pd.DataFrame(index=genes.columns)).write_h5ad(path)


WRITERS = {
    "data.csv.gz": pd.DataFrame.to_csv,
    "data.xlsx": lambda table, path: table.to_excel(path, startrow=2, startcol=1),
    "data.parquet": pd.DataFrame.to_parquet,
    "data.feather": pd.DataFrame.to_feather,
    "data.dta": pd.DataFrame.to_stata,
    "data.sav": write_spss,
    "data.por": write_spss_portable,
    "data.xpt": write_sas,
    "data.RData": write_r,
    "data.rds": write_r,
    "data.h5ad": write_anndata,
}


@pytest.mark.parametrize("name", WRITERS)
def test_read_binary_formats_returns_same_data(name, cohort, read):
    WRITERS[name](cohort, name)
    assert_dataset_equal(read(name), cohort)


@pytest.mark.parametrize("name", WRITERS)
def test_read_damaged_file_error_names_file(name, read):
    if name.endswith(".h5ad"):
        import_anndata()
    Path(name).write_bytes(b"not what it says it is")
    with pytest.raises(ValueError, match=re.escape(name)):
        read(name)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("a.sav", "pyreadstat", "readstat"), ("a.rds", "rdata", "r"), ("a.h5ad", "anndata", "anndata")],
)
def test_read_missing_dependency_error_names_extra(name, module, extra, read, monkeypatch):
    Path(name).touch()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"hdselect\[{extra}\]"):
        read(name)


def test_read_h5ad_without_anndata_advises_python_3_14_only_on_later_versions(read, monkeypatch):
    Path("a.h5ad").touch()
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(ImportError) as raised:
        read("a.h5ad")
    assert ("Use Python 3.14" in str(raised.value)) == (sys.version_info >= (3, 15))


def test_read_several_sheets_requires_name(cohort, read):
    with pd.ExcelWriter("book.xlsx") as book:
        cohort.drop(columns="y").T.to_excel(book, sheet_name="Genes")
        cohort[["y"]].to_excel(book, sheet_name="Clinic")
    with pytest.raises(ValueError, match=r"Genes and Clinic.*--sheet"):
        read("book.xlsx")
    assert_dataset_equal(read("book.xlsx", "book.xlsx::Clinic", object="genes"), cohort)


def test_read_several_r_objects_requires_name(cohort, read):
    import rdata

    rdata.write_rda("both.RData", {"x": cohort.drop(columns="y").to_numpy(), "y": cohort["y"].to_numpy()})
    with pytest.raises(ValueError, match=r"x and y.*--object"):
        read("both.RData")
    np.testing.assert_array_equal(read("both.RData", "both.RData::y", object="x").X, cohort.drop(columns="y"))


def test_read_value_labels_encodes_categories(cohort, read):
    import pyreadstat

    table = cohort.assign(site=[1.0, 2.0, 3.0, 3.0] * 10, pain=[0.0, 4.0, 7.0, 10.0] * 10)
    labels = {"site": {1: "north", 2: "south", 3: "west"}, "pain": {0: "none", 10: "worst"}}
    pyreadstat.write_sav(table, "data.sav", variable_value_labels=labels)
    assert read("data.sav").X.columns[-4:].tolist() == ["pain", "site=north", "site=south", "site=west"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_read_non_utf8_text_requires_encoding(encoding, cohort, read):
    cohort = cohort.rename(columns={"MYC": "Größe"})
    cohort.to_csv("data.csv", encoding=encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read("data.csv")
    assert_dataset_equal(read("data.csv", encoding=encoding), cohort)


@pytest.mark.parametrize(("separator", "mark", "decimal"), [("\t", ",", "."), (";", ".", ",")])
def test_read_ambiguous_thousands_mark_requires_decimal(separator, mark, decimal, read):
    rows = [f"S{row}{separator}{row % 7 + 1}{mark}{row}00{separator}{row * row}" for row in range(10)]
    Path("data.csv").write_text("\n".join([separator.join(["id", "volume", "y"]), *rows]))
    with pytest.raises(ValueError, match="--decimal"):
        read("data.csv")
    assert read("data.csv", decimal=decimal).X["volume"].iloc[2] == 3200
    assert read("data.csv", decimal=mark).X["volume"].iloc[2] == 3.2


@pytest.mark.parametrize("row", [0, 17, 39])
@pytest.mark.parametrize("corrupt", [lambda line: line + ",1", lambda line: line.rpartition(",")[0]])
def test_read_wrong_field_count_error_names_line(row, corrupt, cohort, read):
    lines = ["Title", *cohort.to_csv().splitlines()]
    lines[row + 2] = corrupt(lines[row + 2])
    Path("data.csv").write_text("\n".join(lines))
    with pytest.raises(ValueError, match=f"Line {row + 3} of data.csv"):
        read("data.csv")


def test_read_truncated_archive_raises(cohort, read):
    Path("data.csv.gz").write_bytes(gzip.compress(cohort.to_csv().encode())[:-30])
    with pytest.raises(ValueError, match="damaged"):
        read("data.csv.gz")


def test_read_numeric_first_row_is_header_only_for_wavelengths(cohort, read):
    spectra = cohort.drop(columns="y").set_axis(range(900, 912, 2), axis=1)
    cohort["y"].to_csv("y.csv", index=False, header=False)
    spectra.to_csv("named.csv", index=False)
    spectra.to_csv("bare.csv", index=False, header=False)
    with_header = read("named.csv", "y.csv")
    without_header = read("bare.csv", "y.csv")
    assert with_header.X.columns[0] == "900"
    assert without_header.X.columns[0] == "x0"
    np.testing.assert_array_equal(with_header.X, without_header.X)
    np.testing.assert_array_equal(without_header.y, cohort["y"])


def test_read_header_row_option_selects_line(cohort, read):
    Path("data.csv").write_text("who,a,a,a,b,b,b,c\n" + cohort.to_csv())
    assert_dataset_equal(read("data.csv", header_row=2), cohort)


def test_read_npy_float32_stays_memory_mapped(cohort, read):
    values = cohort.drop(columns="y").to_numpy(np.float32)
    np.save("x.npy", values)
    cohort.assign(y=cohort["y"].mask(cohort.index == "S03")).to_csv("missing.csv")
    cohort.to_csv("complete.csv")
    for dataset, expected in [
        (read("x.npy", "complete.csv"), values),
        (read("x.npy", "missing.csv", covariates=["MYC"]), np.delete(values[:, [0, 1, 2, 3, 4, 5, 1]], 3, axis=0)),
    ]:
        base = matrix = np.asarray(dataset.X)
        while not isinstance(base, np.memmap):
            base = base.base
        assert matrix.dtype == np.float32
        np.testing.assert_array_equal(matrix, expected)


@pytest.mark.slow
def test_read_late_text_cell_preserves_other_values(read):
    values = np.random.default_rng(0).integers(1, 99, (900, 1500)) / 8
    table = pd.DataFrame(values).add_prefix("g").rename(columns={"g0": "y"})
    text = table.to_csv(sep=";", decimal=",", index=False)
    Path("data.csv").write_text(text[: text.rindex(";")] + ";failed\n")
    np.testing.assert_array_equal(read("data.csv").X.iloc[:-1], values[:-1, 1:])


def parse_file(name):
    return read_table(Path(name), ReaderOptions(), [])


@pytest.mark.parametrize("position", [0, 1, 4])
@pytest.mark.parametrize(
    "ids",
    [
        [f"1.{number}" for number in range(1, 13)],
        [f"{number:03}" for number in range(12)],
        [str(10**17 + number) for number in range(12)],
    ],
)
def test_parse_text_numeric_ids_keeps_spelling(ids, position, cohort):
    table = cohort[:12].copy()
    table.insert(position, "tube", ids)
    table.to_csv("data.csv", index=False)
    assert parse_file("data.csv").get_text(position).tolist() == ids


def test_read_groups_that_differ_by_trailing_zero_keeps_them_apart(cohort, read):
    cohort.assign(litter=[f"1.{row // 4 + 1}" for row in range(40)]).to_csv("data.csv")
    assert len(set(read("data.csv", groups="litter").groups)) == 10


@pytest.mark.parametrize("row", [0, 3, 79])
@pytest.mark.parametrize("field", ["1;" * 700_000, 'a, "b"\n' * 30_000, "first\nsecond"], ids=["long", "both", "lines"])
def test_parse_text_long_quoted_field_keeps_rows(field, row, cohort):
    table = pd.concat([cohort, cohort]).assign(remark="a, b")
    table.iloc[row, -1] = field
    table.to_csv("data.csv")
    parsed = parse_file("data.csv")
    np.testing.assert_array_equal(parsed.numbers[:, 1:-1], table.iloc[:, :-1])
    assert parsed.get_text(8)[row] == field.strip()


@pytest.mark.parametrize(("separator", "inner"), [("\t", ";"), (",", ";"), ("\t", ","), (";", "|")])
def test_parse_text_lists_of_numbers_in_cells_finds_separator(separator, inner, cohort):
    table = cohort.copy()
    table.insert(0, "starts", [inner.join(map(str, range(1000, 1400 + 7 * row))) for row in range(40)])
    Path("data.txt").write_text("Exons\n" + table.to_csv(sep=separator))
    np.testing.assert_array_equal(parse_file("data.txt").numbers[:, 2:], cohort)


def test_read_line_break_in_header_cell_joins_words(cohort, read):
    cohort.rename(columns={"MYC": "MYC\n(ng)"}).to_csv("data.csv")
    assert_dataset_equal(read("data.csv"), cohort.rename(columns={"MYC": "MYC (ng)"}))


@pytest.mark.parametrize("template", ['"S99,1,2,3,4,5,6,7', 'S99,1,2,"3,4,5,6,7', 'S99,1,2,3,4,5,6,"7'])
def test_read_unclosed_quote_raises(template, cohort, read):
    lines = pd.concat([cohort] * 3).to_csv().splitlines()
    Path("data.csv").write_text("\n".join([*lines[:100], template, *lines[100:], ""]))
    with pytest.raises(ValueError, match="quote"):
        read("data.csv")


def test_read_workbook_mixed_cell_types_keeps_values(cohort, read):
    table = cohort.astype(object).set_axis([f"{row:03}" for row in range(40)])
    table.iloc[::2, 0] = [str(value).replace(".", ",") for value in table.iloc[::2, 0]]
    table.assign(remark='a\t"b\n').to_excel("data.xlsx")
    assert_dataset_equal(read("data.xlsx"), cohort.set_axis(table.index))


@pytest.mark.filterwarnings("error")
def test_from_frame_fragmented_frame_does_not_warn():
    pd.DataFrame(np.eye(150), index=[f"S{row}" for row in range(150)]).to_csv("data.csv")
    table = RawTable.from_frame("data", pd.read_csv("data.csv", index_col=0))
    np.testing.assert_array_equal(table.numbers[:, 1:], np.eye(150))
