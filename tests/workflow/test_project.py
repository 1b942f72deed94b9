from pathlib import Path

import pandas as pd
import pytest
import yaml
from anndata import AnnData

from gmnbio.errors import InputError
from gmnbio.project import datasets as project

REPOSITORY = Path(__file__).parents[2]
SHEET = "name\tpath\troot\ttopology\tperiod\n007\ta.csv\t0012\tcyclic\t0.5\nb\tb.csv\t\t\t\n"


def load(path):
    return yaml.safe_load((REPOSITORY / path).read_bytes())


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(sheet=SHEET, **changes):
        Path("sheet.tsv").write_bytes(sheet if isinstance(sheet, bytes) else sheet.encode())
        config = load("config/config.yaml") | {"datasets": "sheet.tsv"} | changes
        config["defaults"] |= {"truth": "age"}
        config = project.read_config(config)
        datasets = project.read_datasets(config)
        project.read_transfers(config, datasets)
        return datasets

    return read


def test_cells_keep_their_spelling(read):
    datasets = read()
    assert datasets["007"].settings == {
        "path": "a.csv",
        "root": "0012",
        "topology": "cyclic",
        "period": 0.5,
        "truth": "age",
        "seed": 0,
    }
    assert datasets["b"].settings == {"path": "b.csv", "truth": "age", "seed": 0}


@pytest.mark.parametrize(
    "sheet",
    [
        SHEET.replace("\t", ","),
        SHEET.replace("\t", ";").replace("0.5", "0,5"),
        SHEET.replace("\n", "\r\n"),
        SHEET.replace("\n", "\r"),
        "\ufeff" + SHEET,
        "My datasets\n\n" + SHEET,
        "# a comment\n" + SHEET,
        SHEET.replace("\nb", "\n\n\t\t\t\t\nb") + "\n\n",
        SHEET.replace("name\tpath", "Name\tPATH").replace("cyclic", "Cyclic"),
        SHEET.replace("\t", " \t "),
        SHEET.replace("\n", "\t\n"),
        SHEET.replace("\t\t\t\n", "\n"),
        SHEET.replace("a.csv", '"a.csv"').rstrip("\n"),
    ],
)
def test_a_sheet_as_people_save_it_reads_as_the_clean_one(read, sheet):
    assert read(sheet) == read()


@pytest.mark.parametrize(
    ("sheet", "config", "cause"),
    [
        (SHEET.replace("root", "rooot"), {}, "'rooot'; did you mean 'root'"),
        (SHEET.replace("cyclic", "round"), {}, "007: topology: 'round'"),
        (SHEET.replace("0.5", "half"), {}, "period: 'half'"),
        (SHEET.replace("b.csv", ""), {}, "row 2: 'path'"),
        (SHEET.replace("\nb\t", "\n007\t"), {}, "two datasets are named '007'"),
        (SHEET.replace("007", "a/b").replace("\nb\t", "\na,b\t"), {}, "share their files"),
        (SHEET.replace("b.csv", "results/b/../b/ordered.h5ad"), {}, "among its own results"),
        (SHEET, {"per_dataset": {"b": {"series": ["a.csv", "results/b/order.tsv"]}}}, "its own results"),
        (SHEET.encode("utf-16"), {}, "UTF-8"),
        ("name\tpath\n", {}, "sheet.tsv"),
        (SHEET, {"datasets": "absent.tsv"}, "absent.tsv"),
        (SHEET, {"Seeds": [1]}, "did you mean 'seeds'"),
        (SHEET, {"seeds": []}, "seeds"),
        (SHEET, {"cluster": {"gpu_request": "gpus", "partiton": "a"}}, "did you mean 'partition'"),
        (SHEET, {"defaults": {"metod": "greedy"}}, "defaults: unknown setting 'metod'"),
        (SHEET, {"per_dataset": {"c": {}}}, "no dataset 'c'"),
        (SHEET, {"per_dataset": {"b": {"root": 12}}}, "root: 12 is not of type 'string'"),
        (SHEET, {"per_dataset": {"b": {"series": "a.csv"}}}, "b: The consensus method cannot use `series`"),
        (SHEET, {"per_dataset": {"b": {"derived": "nameless"}}}, "b: `derived` cannot be"),
        (SHEET, {"sweep": {"method": ["quick"]}}, "sweep: method: 'quick'"),
        (SHEET, {"transfer": {"pair": ["007", "b"]}}, "needs a root and a truth"),
    ],
)
def test_a_mistake_is_named_in_one_line(read, sheet, config, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(sheet, **config)
    assert "\n" not in str(error.value)


def test_every_path_may_start_from_home(read):
    given = {"metadata": "~/m.csv", "series": ["~/s.csv"], "background": "~/classes"}
    settings = read(per_dataset={"b": given | {"method": "pointer", "labels": "kind"}})["b"].settings
    assert [path.parent for path in project.paths(settings, *given)] == [Path.home()] * 3


@pytest.mark.parametrize("name", ["total", "Sum", "mean"])
def test_a_last_dataset_may_be_named_like_a_summary(read, name):
    assert list(read(SHEET.replace("\nb\t", f"\n{name}\t"))) == ["007", name]


def test_an_angle_can_be_declared_not_to_wrap(read):
    assert read(per_dataset={"b": {"angles": {"ra": 0}}})["b"].settings["angles"] == {"ra": 0}


def test_a_sweep_gives_each_method_the_settings_that_it_can_use(read):
    own = {"series": "known.csv", "time": "day", "sweep": {"method": ["pointer"]}}
    main, swept = (run.settings for run in read(per_dataset={"b": own}, seeds=[0])["b"].runs.values())
    assert ("time" in main, "series" in main, "time" in swept, "series" in swept) == (
        True,
        False,
        False,
        True,
    )


def test_only_a_column_of_the_matrix_could_be_a_feature(tmp_path):
    values = pd.DataFrame({"u": [1.0], "both": [2.0]}, ["a"])
    AnnData(values, pd.DataFrame({"day": [1], "both": [2]}, ["a"])).write_h5ad(tmp_path / "a.h5ad")
    found = [project.could_be_feature(name, {"path": f"{tmp_path}/a.h5ad"}) for name in ("u", "both", "day")]
    assert found == [True, True, False]
    assert project.could_be_feature("z", {"path": "a.csv", "features": ["u"]})
    assert project.could_be_feature("day", {"path": "a.csv"})


def test_an_empty_key_takes_its_default(read):
    assert read(sweep=None, per_dataset=None, cluster=None, seeds=None) == read(seeds=[0])


def test_the_more_particular_setting_wins(read):
    datasets = read(defaults={"topology": "linear", "root": "x"}, per_dataset={"007": {"root": "y"}})
    assert [(d.settings["topology"], d.settings["root"]) for d in datasets.values()] == [
        ("cyclic", "y"),
        ("linear", "x"),
    ]


def test_a_sweep_runs_each_new_point_with_each_seed(read):
    sweep = {"method": ["consensus", "greedy"], "values": ["auto", "log"]}
    runs = read(sweep=sweep, seeds=[3, 4])["b"].runs
    assert next(iter(runs)) == "seed-3"
    points = {(r.settings.get("method"), r.settings.get("values"), r.settings["seed"]) for r in runs.values()}
    assert len(runs) == 8
    assert points == {(m, v, s) for m in (None, "greedy") for v in (None, "log") for s in (3, 4)}
    assert {run.features for run in runs.values()} == {"main", "values-log"}
