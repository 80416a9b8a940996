"""Run every `hdselect` command in the shell blocks of the manual."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hdselect import cli

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
SHELL_BLOCK = re.compile(r"^```(?:sh|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND_LINE = re.compile(r"^(?:\$ )?hdselect (.*)", re.MULTILINE)
N_SAMPLES = 60
N_FEATURES = 12

# The keys of these two tables are arguments that identify a command.
PARSE_ONLY_REASONS = {
    "spark://HOST:7077": "needs a Spark cluster",
    "sc://HOST:15002": "needs a Spark Connect server",
    "spark": "uses the machine's Spark configuration, which may name a cluster",
}
REAL_DATA_DIRECTORIES = {"participants.tsv": "aomic_piop2", "mirna.txt.gz": "tcga_ov"}


def extract_commands(text):
    """Return the arguments of each `hdselect` command in the shell blocks of the Markdown `text`."""
    script = "".join(SHELL_BLOCK.findall(text)).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in COMMAND_LINE.findall(script)]


COMMANDS = [(page, arguments) for page, text in PAGES.items() for arguments in extract_commands(text)]
PARSE_ONLY_COMMANDS = [arguments for _, arguments in COMMANDS if PARSE_ONLY_REASONS.keys() & arguments]
REAL_DATA_COMMANDS = [arguments for _, arguments in COMMANDS if REAL_DATA_DIRECTORIES.keys() & arguments]


def group_generated_data_commands():
    """Return the commands that run on generated files, by page and in the page's order."""
    commands_by_page = {}
    for page, arguments in COMMANDS:
        if arguments not in PARSE_ONLY_COMMANDS + REAL_DATA_COMMANDS:
            commands_by_page.setdefault(page, []).append(arguments)
    return commands_by_page


def make_cohort(seed):
    """Return the features, counts and clinical table of a cohort. All outcomes depend on the first feature."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"TCGA-{seed:02}-{index:04}" for index in range(N_SAMPLES)], name="sample")
    features = pd.DataFrame(rng.normal(size=(N_SAMPLES, N_FEATURES)), ids).add_prefix("GENE").round(3)
    latent = 2 * features["GENE0"] + rng.normal(size=N_SAMPLES)
    means = np.tile(rng.uniform(50, 500, 5 * N_FEATURES), (N_SAMPLES, 1))
    means[:, 0] *= np.exp(features["GENE0"])
    counts = pd.DataFrame(rng.poisson(means * rng.gamma(8, 1 / 8, means.shape)), ids).add_prefix("RNA")
    clinical = {
        "response": latent.round(3),
        "age": rng.integers(40, 80, N_SAMPLES),
        "sex": rng.choice(["F", "M"], N_SAMPLES),
        "status": np.where(latent > 0, "tumour", "normal"),
        "patient": [f"patient{index // 2}" for index in range(N_SAMPLES)],
        "dx": pd.qcut(latent, [0, 0.4, 0.6, 1], labels=["normal", "adenoma", "cancer"]),
        "OS_MONTHS": (1 + 30 * np.exp(-latent / 3)).round(1),
        "OS_STATUS": rng.choice(["0:LIVING", "1:DECEASED"], N_SAMPLES, p=[0.3, 0.7]),
    }
    return features, counts, pd.DataFrame(clinical, ids)


def make_spectra(concentrations):
    """Return spectra from 1,000 to 1,900 nm whose peak at 1,500 nm is proportional to `concentrations`."""
    wavelengths = np.arange(1000, 1900, 20)
    peak = np.exp(-(((wavelengths - 1500) / 60) ** 2))
    noise = np.random.default_rng(0).normal(0, 0.001, (len(concentrations), len(wavelengths)))
    values = wavelengths / 2000 + 0.01 * np.outer(concentrations, peak) + noise
    return pd.DataFrame(values, concentrations.index, wavelengths)


def write_table(table, name):
    if name.endswith(".xlsx"):
        table.to_excel(name)
    else:
        table.to_csv(name, sep="," if name.endswith(".csv") else "\t")


def write_input_files():
    """Write the files that the reference pages name to the working directory."""
    for seed, prefix in enumerate(["new_", ""]):
        features, counts, clinical = make_cohort(seed)
        basic = clinical[["response", "age", "sex"]]
        write_table(counts.T, f"{prefix}counts.csv")
        write_table(basic, f"{prefix}clinical.csv")
        write_table(basic, f"{prefix}clinical.xlsx")
        write_table(features.join(basic), f"{prefix}expression.csv")
        sites = np.resize(["A", "B", "C"], N_SAMPLES)
        write_table(features.assign(dx=clinical["status"], site=sites), f"{prefix}sites.csv")
        statuses = np.resize([0, 1, 1, 2], N_SAMPLES)
        write_table(features.assign(months=clinical["OS_MONTHS"], status=statuses), f"{prefix}relapses.csv")
    otus = counts.set_axis([f"Otu{index:04}" for index in range(counts.shape[1])], axis=1)
    otu_header = pd.DataFrame({"Group": counts.index, "numOtus": otus.shape[1]}, counts.index)
    tables = {
        "expression.tsv.gz": features.T,
        "proteins.txt": features.T,
        "proteins.csv": np.exp2(20 + features).T,
        "patients.txt": clinical[["OS_MONTHS", "OS_STATUS"]].assign(AGE=clinical["age"]),
        "patients.csv": clinical[["status", "patient"]],
        "counts.txt": counts.T,
        "mrna.tsv": counts.T,
        "clinic.csv": clinical[["response"]],
        "otus.shared": otu_header.join(otus).set_index(pd.Index([0.03] * N_SAMPLES, name="label")),
        "metadata.tsv": clinical[["dx"]],
        "nir.csv": make_spectra(clinical["response"]).assign(fat=clinical["response"]),
        "replicates.csv": features.assign(dx=clinical["status"], subject=features.index)
        .iloc[[*range(30)] * 2]
        .reset_index(drop=True),
        "pairs.csv": features.assign(tissue=["normal", "tumour"] * (N_SAMPLES // 2), patient=clinical["patient"]),
        "trial.csv": features.join(basic).assign(arm=["placebo", "drug"] * (N_SAMPLES // 2)),
        "weighted.csv": features.assign(dx=clinical["status"], weight=np.where(clinical["status"] == "normal", 9, 1)),
        "volumes.csv": features.join(basic).rename(columns={"response": "score"}),
    }
    for name, table in tables.items():
        write_table(table, name)
    Path("pathways.gmt").write_text("first\tna\tGENE0\tGENE1\tGENE2\nsecond\tna\tGENE3\tGENE4\n")
    with pd.ExcelWriter("study.xlsx") as workbook:
        features.T.to_excel(workbook, sheet_name="Genes")
        basic.to_excel(workbook, sheet_name="Clinic")


def run_command(arguments, capsys):
    """Run one command, and check that it succeeds and writes a file."""
    if "expression.csv" in arguments and "--samples" in arguments:
        # Pages use this name both for a table with the clinical columns and for one without them.
        for name in "expression.csv", "new_expression.csv":
            pd.read_csv(name, index_col=0).filter(like="GENE").to_csv(name)
    previous_paths = set(Path().rglob("*"))
    status = cli.main(arguments)
    output = capsys.readouterr()
    assert status == 0, f"hdselect {shlex.join(arguments)}\n{output.err}"
    assert output.out or set(Path().rglob("*")) - previous_paths


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", group_generated_data_commands())
def test_page_commands_on_generated_files_succeed(page, capsys):
    if page.startswith("example-") or page == "new-cohort.md":  # The first Python block writes the example's files.
        exec(compile(PYTHON_BLOCK.search(PAGES[page])[1], page, "exec"), {})
    if not page.startswith("example-"):
        write_input_files()
    for arguments in group_generated_data_commands()[page]:
        run_command(arguments, capsys)


@pytest.mark.parametrize("arguments", REAL_DATA_COMMANDS, ids=lambda arguments: arguments[1])
def test_command_on_real_data_succeeds(arguments, shared, capsys):
    (name,) = REAL_DATA_DIRECTORIES.keys() & arguments
    for path in (shared / "data" / REAL_DATA_DIRECTORIES[name]).iterdir():
        Path(path.name).write_bytes(path.read_bytes())
    run_command(arguments, capsys)


@pytest.mark.parametrize("arguments", PARSE_ONLY_COMMANDS, ids=lambda arguments: arguments[-1])
def test_command_that_needs_spark_parses(arguments):
    command, _, _ = cli._create_app().parse_args(arguments, exit_on_error=False, print_error=False)
    assert command.__module__ == f"hdselect.cli.{arguments[0]}"


@pytest.mark.parametrize("argument", PARSE_ONLY_REASONS | REAL_DATA_DIRECTORIES)
def test_exception_tables_entry_matches_one_command(argument):
    assert sum(argument in arguments for _, arguments in COMMANDS) == 1


def test_extract_commands_prompts_continuations_and_comments_are_removed():
    text = "```console\n$ hdselect spls a.csv \\\n  --by site\nOutput\n```\n```sh\nmake\nhdselect demo  # Note\n```\n"
    assert extract_commands(text) == [["spls", "a.csv", "--by", "site"], ["demo"]]
