"""The pages as their reader meets them, in one Chromium."""

import csv
import io
import shlex
import shutil
import subprocess
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from anndata import AnnData
from PIL import Image
from scipy import sparse

import gmnbio as gb
from benchmarks import large
from benchmarks.studies import Study, study
from gmnbio.evaluation import evaluate
from gmnbio.report import provenance, verdict_sentence, write_index, write_report

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

MARKUP = '</script><a href="//x">$\\frac{$ %{x}'
AWKWARD = [MARKUP, "=1+1", "@SUM(A1)", "SEPT2", "659413750659083776", "細胞", 'a,"b"', "_x0041_", "$x$"]
COMMAND = ["gmnbio", "order", "a folder's name/" * 9 + "cells.h5ad", "--root", "day=0", "-o", "out.h5ad"]
PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
UNSCORED = {"p_value": 0.3, "truth": None, "period": None, "scores": {}, "runs": {}, "notes": []}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def is_fault(message):
    """An error, or Plotly's word that it took a name for a formula."""
    return message.type == "error" or "MathJax" in message.text


def visiting(browser):
    """Opens pages, and in the end checks that none met an error or asked for anything but a file."""
    pages, errors = [], []

    def visit(path, **device):
        pages.append(page := browser.new_page(**device))
        page.set_default_timeout(120_000)
        page.on("console", lambda message: is_fault(message) and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on(
            "request", lambda asked: asked.url.startswith(("file", "data", "blob")) or errors.append(asked)
        )
        page.goto(path.as_uri())
        page.wait_for_selector("body[data-ready], body:not(:has(script))")
        return page

    yield visit
    for page in pages:
        page.close()
    assert errors == []


visit = pytest.fixture(visiting)
stay = pytest.fixture(visiting, scope="module", name="stay")


def write(adata, path, metrics=None, title="example", **links):
    metrics = metrics or UNSCORED | {"n_samples": adata.n_obs}
    write_report(adata, path, metrics=metrics, provenance=provenance(__file__, COMMAND), title=title, **links)
    return path


def settled(page):
    page.wait_for_selector("#explorer[aria-busy=false]")


def search(page, name):
    page.fill("#search", name)
    page.press("#search", "Enter")
    settled(page)


def details(page):
    return dict(
        zip(*(page.locator(f"#details {tag}").all_text_contents() for tag in ("dt", "dd")), strict=True)
    )


def traces(page, figure):
    return page.evaluate("id => document.querySelector(`#${id} .plot`).data", figure)


def download(page, label):
    with page.expect_download() as started:
        page.get_by_label(f"Download {label}").click()
    return started.value.path().read_bytes()


def table_of(page, name):
    return pd.read_csv(io.BytesIO(download(page, f"{name} as CSV")), index_col=0)


def out_of_sight(page):
    """The cells, figures and controls that are hidden or reach past the page's edge."""
    return page.evaluate("""() => [...document.querySelectorAll("td, figure, .plot svg, .verdict, dd")]
        .filter((element) => {
            const { left, right, width } = element.getBoundingClientRect();
            return !width || left < 0 || right > document.documentElement.clientWidth + 1;
        }).map((element) => element.outerHTML.slice(0, 80))""")


@pytest.fixture(scope="module")
def cells(ordered, with_trends):
    """Two lineages, with awkward names wherever a user can give one."""
    made = ordered("cells", topology="branching")
    truth = made.obs["truth"].to_numpy()
    var = pd.DataFrame({"feature_name": ["Nanog", MARKUP, "Cdx2"]}, [f"ENSMUSG{n:011}" for n in range(3)])
    var["accession"] = ["NM_028016", "NM_1", "NM_007673"]
    values = np.column_stack([truth, -truth, np.sin(40 * truth)]).astype("f4")
    adata = AnnData(values, made.obs, var, obsm=made.obsm, uns=made.uns)
    adata.obs_names = [*AWKWARD, *adata.obs_names[len(AWKWARD) :]]
    adata.obs[MARKUP] = pd.Categorical(np.where(truth < 0.25, MARKUP, "late"))
    adata.obs["p-value"], adata.obs["log ratio"] = 0.0, -np.inf
    adata.obsm["X_umap"] = np.column_stack([-truth, truth**2])
    adata.uns["gmn"] |= {
        "notes": [MARKUP],
        "representatives": adata.obs_names[:3],
        "transform": {"values": "log"},
    }
    return with_trends(adata, list(var.index))


@pytest.fixture(scope="module")
def folder(cells, scored, tmp_path_factory):
    """A report with its files, and an index that also has a failure and a table of transfer."""
    top = tmp_path_factory.mktemp("results")
    links = {"files": [top / "a #b" / "order.tsv"], "index": top / "index.html"}
    write(cells, top / "a #b" / "report.html", scored, MARKUP, **links)
    runs = [{"trained_on": "ira", "applied_to": name, "method": "gmn", "kendall": 0.5} for name in AWKWARD]
    entries = [
        {"name": "embryo", "report": "a #b/report.html", "metrics": scored},
        {"name": "broken", "error": f"No column {MARKUP * 5}.", "log": "broken.log"},
        {"name": "walkers", "transfer": runs},
    ]
    write_index(entries, top / "index.html")
    return top


@pytest.fixture(scope="module")
def page(stay, folder):
    return stay(folder / "a #b" / "report.html")


def test_a_gene_is_found_by_symbol_or_id_and_drawn_with_its_curve(page, cells):
    for name in ("nano", "ENSMUSG00000000000", "NM_028016"):
        search(page, "cdx2")
        search(page, name)
        dots = traces(page, "map")[-1]
        drawn = pd.Series(dots["marker"]["color"], dots["text"]).filter(regex=r"^s\d+$")
        np.testing.assert_allclose(drawn, cells.obs["truth"][drawn.index], atol=1e-4)
        curve = next(trace for trace in traces(page, "course") if trace["mode"] == "lines")
        np.testing.assert_allclose(curve["y"], curve["x"], atol=0.005)
    assert page.inner_text("#course figcaption").startswith("Nanog along the order")


def test_a_cell_is_found_and_the_arrow_keys_walk_the_order(page, cells):
    time = cells.obs["gmn_pseudotime"]
    search(page, "s30")
    assert float(details(page)["Pseudotime"]) == pytest.approx(time["s30"], abs=1e-4)
    assert details(page)["p-value"] == "0"
    page.press("#map .plot", "ArrowRight")
    settled(page)
    assert details(page)["Cell"] == time[time > time["s30"]].idxmin()
    page.fill("#search", "s3")
    page.press("#search", "ArrowDown")
    second = page.locator("#matches li").nth(1).evaluate("match => match.firstChild.textContent")
    page.press("#search", "Enter")
    settled(page)
    assert details(page)["Cell"] == second
    page.fill("#search", "no such name")
    assert page.inner_text("#matches") == "Nothing has such a name"
    page.press("#search", "Escape")


def test_an_annotation_colours_a_chosen_embedding_and_names_stay_text(page, cells):
    page.select_option("#colour", label=MARKUP)
    page.select_option("#plane", label="umap")
    settled(page)
    early, late = traces(page, "map")
    assert (len(early["x"]), len(late["x"])) == (15, 45)
    assert min(early["x"]) > max(late["x"])
    assert page.locator("#map .xtitle").text_content() == "umap 1"
    assert page.locator("#map .gtitle").text_content() == page.inner_text("h1") == MARKUP
    assert page.locator("#map .legendtext").first.text_content() == f"{MARKUP[:12]}…{MARKUP[-11:]}"
    search(page, MARKUP[:20])
    assert page.locator("#course .gtitle").text_content() == MARKUP
    assert page.locator("a[*|href='//x']").count() == 0


def test_whole_tables_sort_filter_and_download(page, cells):
    page.locator("#samples th", has_text="Pseudotime").get_by_role("button").press("Enter")
    assert page.locator("#samples td").nth(1).inner_text() == f"{cells.obs['gmn_pseudotime'].max():.4f}"
    page.locator("#samples").get_by_text("Next").click()
    assert page.inner_text("#samples [role=status]") == "Rows 11 to 20 of 60"

    lines = list(csv.reader(io.StringIO(download(page, "cells as CSV").decode("utf-8-sig"))))
    guarded = {"'" * (name[0] in "=@") + name for name in cells.obs_names}
    assert {line[0] for line in lines[1:]} == guarded
    assert {line[lines[0].index("log ratio")] for line in lines[1:]} == {"'-Infinity"}
    sheet = openpyxl.load_workbook(io.BytesIO(download(page, "cells as Excel"))).active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    times = {openpyxl.utils.escape.unescape(row[0]): row[1] for row in list(sheet.values)[1:]}
    assert times == pytest.approx(cells.obs["gmn_pseudotime"].to_dict(), abs=1e-4)

    assert table_of(page, "trends")["q-value"].to_dict() == {"Nanog": 1e-8, MARKUP: 1e-8, "Cdx2": 0.5}
    assert page.locator("#trends [data-label='Peak time']").all_inner_texts() == ["0.99", "0.01", "0.50"]
    page.get_by_label("Filter trends").fill("CDX")
    page.locator("#trends td button").click()
    settled(page)
    assert page.locator("#map .gtitle").text_content() == "Cdx2"


@pytest.mark.parametrize("name", ["map", "intervals"])
def test_a_figure_downloads_as_vectors_and_at_300_dpi(page, name):
    svg = ElementTree.fromstring(download(page, f"{name} as SVG"))
    assert len(svg.findall(".//{*}path")) >= 60 and svg.findall(".//{*}text")
    png = Image.open(io.BytesIO(download(page, f"{name} as PNG")))
    assert round(png.info["dpi"][0]) == 300 and png.width >= 1500
    assert np.asarray(png.convert("L")).std() > 5
    assert not svg.findall(".//*[@class='shape-group']")


def test_a_zoom_outlasts_a_new_colour_but_not_a_new_embedding(page):
    def span():
        return np.ptp(page.evaluate("document.querySelector('#map .plot').layout.xaxis.range"))

    page.select_option("#plane", label="umap")
    settled(page)
    area = page.locator("#map .nsewdrag")
    area.drag_to(area, source_position={"x": 40, "y": 40}, target_position={"x": 140, "y": 140}, force=True)
    page.wait_for_function("!document.querySelector('#map .plot').layout.xaxis.autorange")
    search(page, "cdx2")
    assert span() < 0.5
    page.select_option("#plane", index=0)
    settled(page)
    assert span() > 1


def test_many_groups_with_long_names_colour_a_plot_and_leave_it_its_room(visit, ordered, tmp_path):
    adata = ordered("cells", n=160)
    adata.obs["type"] = [f"$cell$ of the long-named type {number % 80}" for number in range(160)]
    adata.obs["site"] = [f"{number % 4}: the anterior endoderm" for number in range(160)]
    page = visit(write(adata, tmp_path / "report.html"), **PHONE)
    for colour, n_traces in ("type", 80), ("site", 4), ("truth", 2):
        page.select_option("#colour", label=colour)
        settled(page)
        area = page.locator("#map .nsewdrag").bounding_box()
        assert len(traces(page, "map")) == n_traces and area["width"] > 230 and area["height"] > 290


@pytest.mark.parametrize("width", [780, 980, 1100])
def test_the_index_breaks_no_word_and_cuts_no_column(visit, scored, tmp_path, width):
    write_index([{"name": "embryo", "report": "report.html", "metrics": scored}], tmp_path / "index.html")
    page = visit(tmp_path / "index.html", viewport={"width": width, "height": 800})
    heights = page.evaluate("""[...document.querySelectorAll("td")].map((cell) => {
        const text = new Range();
        text.selectNodeContents(cell);
        return text.getBoundingClientRect().height;
    })""")
    assert max(heights) < 25 and out_of_sight(page) == []


def test_the_page_speaks_of_cells_and_genes(page):
    text = page.inner_text("main")
    for phrase in ("The cells follow", "2 of 3 genes change", "Other method: Nearest-neighbour path"):
        assert phrase in text
    assert "herding" not in text and "samples" not in text.lower()


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
def test_on_a4_nothing_is_cut_off_and_the_command_can_be_copied(page, tmp_path):
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "report.pdf", "-"], text=True)
    copied = text[text.index("gmnbio order") : text.index("out.h5ad") + len("out.h5ad")]
    assert shlex.split(copied.replace("\\\n", "")) == COMMAND
    screen = page.viewport_size
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 703, "height": 1000})
    assert out_of_sight(page) == []
    assert page.locator(".badge").evaluate("badge => getComputedStyle(badge).color") != "rgb(255, 255, 255)"
    page.set_viewport_size(screen)
    page.emulate_media(media="screen")


def test_on_a_phone_every_column_is_in_sight_and_a_tap_chooses(visit, folder, cells):
    page = visit(folder / "index.html", **PHONE)
    assert out_of_sight(page) == []
    assert page.inner_text("[data-label='Error of gmnbio']").endswith("%")
    assert "1 of 2 datasets failed" in page.inner_text(".verdict")
    assert page.locator("[data-label^='Applied to']").all_inner_texts() == ["0.50"] * len(AWKWARD)
    page.get_by_text("embryo").tap()
    page.wait_for_selector("body[data-ready]")
    assert out_of_sight(page) == []
    assert page.locator("#trends [data-label='q-value']").all_inner_texts() == ["1.0e-8", "1.0e-8", "0.50"]
    assert page.locator("#command").text_content() == shlex.join(COMMAND)
    assert (
        page.locator("#command span", has_text="--root").evaluate("word => word.getClientRects().length") == 1
    )

    dot = page.locator("#map .point").nth(20)
    dot.scroll_into_view_if_needed()
    box = dot.bounding_box()
    page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.locator("#details", has_text=traces(page, "map")[-1]["text"][20]).wait_for()
    page.fill("#search", "cdx")
    page.locator("#matches li").tap()
    page.locator("#course figcaption", has_text="Cdx2").wait_for()
    links = page.evaluate("[...document.links].map(link => link.href)")
    assert {(folder / "index.html").as_uri(), (folder / "a #b" / "order.tsv").as_uri()} <= set(links)


def test_the_player_obeys_its_slider(visit, ordered, folder):
    adata = ordered("images", n=30, noise=0)
    names = list(adata.obs["truth"].sort_values().index)
    page = visit(write(adata, folder / "images.html", index=folder / "index.html"))
    slider, toggle = page.locator("#player input"), page.locator("#player button")

    def agrees():
        place = int(slider.input_value())
        image = page.get_attribute("#player img", "src")
        frames = page.evaluate("JSON.parse(document.getElementById('data').textContent).player.frames")
        return image == frames[place] and page.inner_text("#player output").startswith(f"{names[place]},")

    toggle.click()
    slider.hover()
    page.mouse.down()
    held = slider.input_value()
    page.wait_for_timeout(300)
    assert (slider.input_value(), toggle.inner_text()) == (held, "Play")
    page.mouse.up()

    slider.fill("25")
    toggle.press("Enter")
    page.locator("#player button", has_text="Play").wait_for()
    settled(page)
    assert slider.input_value() == "29" and agrees() and details(page)["Image"] == names[-1]
    search(page, names[12])
    assert slider.input_value() == "12" and agrees()

    page.get_by_text("All datasets").click()
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    assert agrees()


@pytest.mark.parametrize(
    ("kind", "topology", "verdict", "phrase"),
    [
        ("catalog", "linear", "weak", "Given the verdict"),
        ("spectra", "cyclic", "none", "Spectra evenly spaced"),
    ],
)
def test_doubtful_orders_cycles_and_spectra(
    visit, ordered, with_trends, tmp_path, kind, topology, verdict, phrase
):
    adata = ordered(kind, topology=topology)
    adata.uns["gmn"]["verdict"], adata.uns["gmn"]["transform"]["values"] = verdict, kind
    page = visit(write(with_trends(adata, list(adata.var_names[:2])), tmp_path / "report.html"))
    assert verdict_sentence(verdict) in page.inner_text(f".verdict.{verdict}")
    assert phrase in page.inner_text("main")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    if kind == "catalog":
        assert page.locator("#map .ytitle").text_content() == "Gmag (mag)"
        assert np.diff(page.evaluate("document.querySelector('#map .plot').layout.yaxis.range")) < 0
        for column, sign in ("Gmag", -1), ("colour", 1):
            search(page, column)
            bottom, top = page.evaluate("document.querySelector('#course .plot').layout.yaxis.range")
            assert np.sign(top - bottom) == sign
        assert "where the light is faintest" in page.inner_text("#changes + p")
    else:
        assert "Phase (turns)" in details(page)
        colours = traces(page, "map")[-1]["marker"]["colorscale"]
        assert colours[0][1][:2] == colours[-1][1][:2]


@pytest.mark.slow
def test_the_first_example_shows_expression_and_not_cycles(visit, request, tmp_path):
    adata = gb.read(request.config.rootpath / "data" / "embryo_cells.h5ad")
    gb.tl.pseudotime(adata, root="num_cells=2")
    gb.tl.trends(adata)
    page = visit(write(adata, tmp_path / "report.html", evaluate(adata, truth="num_cells")))
    search(page, "Cdx2")
    dots = traces(page, "map")[-1]
    assert np.corrcoef(dots["marker"]["color"], adata[dots["text"], "Cdx2"].X.ravel())[0, 1] < -0.99
    assert table_of(page, "trends").index.nunique() == 48


@pytest.mark.slow
def test_any_of_a_million_cells_and_20000_genes_is_found_in_10_megabytes(visit, ordered, tmp_path):
    made, rng, n_genes = ordered("cells", n=1_000_000, topology="branching"), np.random.default_rng(0), 20_000
    counts = sparse.random(made.n_obs, n_genes, 0.004, "csr", np.float32, rng)
    adata = AnnData(counts, made.obs, obsm=made.obsm, uns=made.uns)
    letters = rng.choice(np.frombuffer(b"ACGT", np.uint8), (made.n_obs, 16))
    adata.obs_names = letters.view("S16").ravel().astype(str) + "-1"
    adata.var_names = [f"Gene{number}" for number in range(n_genes)]
    path = write(adata, tmp_path / "large.html")
    assert path.stat().st_size < 10e6
    page = visit(path)
    search(page, adata.obs_names[777_777])
    assert float(details(page)["Pseudotime"]) == pytest.approx(
        adata.obs["gmn_pseudotime"].iloc[777_777], abs=1e-3
    )
    search(page, "Gene19999")
    dots = traces(page, "map")[-1]
    given = adata.X[np.flatnonzero(adata.obs_names.isin(dots["text"]))][:, -1].toarray().ravel()
    np.testing.assert_allclose(np.sort(dots["marker"]["color"]), np.sort(given), atol=0.03)
    assert page.inner_text("#samples [role=status]").endswith("of 1,000,000")


@pytest.mark.slow
def test_lineages_flow_and_comparisons_are_shown(visit, tmp_path):
    adata = study(Study(n_cells=700, n_genes=300, quirks=0.3, delay=1.0), 0)
    gb.tl.pseudotime(adata, root="min:truth", n_fates=2, lineage_key="fate")
    table = gb.tl.compare(adata, "condition", replicate="donor").set_index("feature")
    gb.tl.compare(adata, "gmn_branch"), gb.tl.drivers(adata), gb.tl.modules(adata)
    page = visit(write(adata, tmp_path / "report.html", evaluate(adata)), **PHONE)
    drawn = page.evaluate("[...document.querySelectorAll('.drawn')].map(figure => figure.dataset.name)")
    assert {"tree", "fates", "flow", "training", "modules", "partings", "conditions, fates"} <= set(drawn)
    assert sorted(page.locator("tr:has([data-label=Support]) td:first-child").all_inner_texts()) == ["a", "b"]
    assert page.locator("[data-label='Lineages found']").all_inner_texts() == ["2", "2"]
    assert f"p = {adata.uns['gmn_compare']['progression_p']:.2g}" in page.inner_text("#conditions + p")
    downloaded = table_of(page, "conditions compared")
    np.testing.assert_allclose(downloaded["p-value"], table["p_value"][downloaded.index], rtol=0.06)
    assert len(downloaded) == len(table) and out_of_sight(page) == []


@pytest.mark.slow
@pytest.mark.parametrize("train_steps", [None, 0])
def test_corrected_images_are_played_and_generated_ones_if_a_network_was_trained(
    visit, tmp_path, train_steps
):
    large.write_images(tmp_path / "frames", 80, flicker=0.5)
    adata = gb.read(tmp_path / "frames")
    gb.tl.pseudotime(adata, root=adata.obs_names[0], correct="brightness", train_steps=train_steps)
    page = visit(write(adata, tmp_path / "report.html"))
    assert "corrected for brightness" in page.inner_text("#player figcaption")
    frames = page.evaluate("[...document.querySelectorAll('#strip img')].map(image => image.src)")
    brightness = [np.mean(Image.open(io.BytesIO(b64decode(frame.split(",")[1])))) for frame in frames]
    assert np.std(brightness) < 0.03 * np.mean(brightness)
    assert page.locator("#generated, [data-name=training]").count() == (0 if train_steps == 0 else 2)
    if train_steps is None:
        first = page.get_attribute("#generated img", "src")
        page.press("#generated input", "End")
        assert page.get_attribute("#generated img", "src") != first
