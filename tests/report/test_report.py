import base64
import csv
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.text import Text
from sklearn.metrics import roc_auc_score

import ood
from ood.report import build
from ood.report.current import current_records
from ood.report.figures import canvas
from ood.report.findings import Findings
from ood.report.parts import Chart
from ood.workspace import Workspace
from tests.report import world
from tests.report.test_exports import Texts
from tests.report.world import AWKWARD
from tests.support import blobs, cli, imported

CLASSES = [*AWKWARD, "cat", "dog"]


def read(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def parts(section):
    return list(build.SECTIONS[section](Findings(current_records(Workspace.at()))))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """A report of every kind of result, and what was drawn in each figure."""
    folder, figures = tmp_path_factory.mktemp("whole"), []

    def watched(draw, data, formats):
        def drawing(**data):
            figure = draw(**data)
            figures.append(figure)
            return figure

        return canvas.render(drawing, data, formats)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OOD_WORKSPACE", str(folder / "workspace"))
        patch.setattr(build, "render", watched)
        world.stores(folder, AWKWARD, CLASSES)
        inside = [r for r in world.shift().records if r.settings["role"] == "ind"]
        world.perturbed(inside, ["jpeg:1", "jpeg:5", "resolution:112", "resolution:32"])
        world.episodes()
        ood.probe(dataset="far", classifier="kmeans", restarts=1)
        world.open_set("dog")
        ood.cka(dataset="far")
        ood.plot(model=AWKWARD[0], dataset="far", out=folder / "map.png")
        shutil.rmtree(folder / "workspace" / "stores")  # results alone must do
        run = cli("report", "--out", folder / "out")
    assert run.status == 0, run.err
    assert run.out.strip() == str(folder / "out" / "report.html")
    return folder / "out", figures


def test_the_page_is_whole_and_needs_nothing_else(whole):
    out, _ = whole
    html = (out / "report.html").read_text(encoding="utf-8")
    assert re.findall("<h2>(.*)</h2>", html) == list(build.SECTIONS)
    assert not re.search(r"<script|<link|url\(|@import|https?:", html)
    embedded = re.findall('src="data:image/png;base64,([^"]*)"', html)
    assert len(embedded) == html.count("src=")
    assert set(map(base64.b64decode, embedded)) == {p.read_bytes() for p in out.glob("*/*.png")}
    files = {path.relative_to(out).as_posix() for path in out.glob("*/*")}
    assert set(re.findall('href="([^#"]+)"', html)) == files - {"tables/all-tables.tex"}
    assert all(path.read_bytes().startswith(b"%PDF") for path in out.glob("*/*.pdf"))


def test_awkward_names_stay_text(whole):
    out, figures = whole
    page = Texts((out / "report.html").read_text(encoding="utf-8"))
    assert "b" not in page.tags and set(AWKWARD) <= set(page.texts)
    for path in out.glob("tables/*.csv"):
        assert not any(cell.startswith("=") for row in read(path) for cell in row.values())
    for figure in figures:
        for text in figure.findobj(lambda one: isinstance(one, Text) and "$" in one.get_text()):
            assert not text.get_parse_math()
    legends = [{t.get_text() for t in legend.texts} for f in figures for legend in f.legends]
    assert sum(set(AWKWARD) <= names for names in legends) >= 6


def test_an_encoder_has_one_colour_in_every_legend(whole):
    colours = {
        (text.get_text(), handle.get_color())
        for figure in whole[1]
        for legend in figure.legends
        if "cat" not in [text.get_text() for text in legend.texts]
        for text, handle in zip(legend.texts, legend.legend_handles, strict=True)
        if text.get_text() in AWKWARD
    }
    assert len(colours) == len({colour for _, colour in colours}) == 3


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_every_table_compiles(whole, tmp_path):
    command = ["pdflatex", "-halt-on-error", f"-output-directory={tmp_path}", "all-tables"]
    log = subprocess.check_output(command, cwd=whole[0] / "tables", stdin=subprocess.DEVNULL)
    assert b"Overfull" not in log and b"too large" not in log


def test_tables_hold_the_probes_figures_and_mark_the_best(tmp_path):
    world.stores(tmp_path, ["good", "near"], CLASSES, each=40)
    for dataset, split in (("d", "train"), ("d", "test"), ("far", "all")):
        twin = ood.open_store(model="good", dataset=dataset, split=split)
        noise = np.random.default_rng(len(split)).normal(size=twin.features.shape)
        imported(tmp_path, noise, twin.labels, "noise", dataset, split, ids=twin.ids)
    probed = {
        (r["model"], r["dataset"]): r for r in world.shift().rows if r["metric"] == "accuracy"
    }
    chart, sheet, _ = parts("In and out of distribution")
    standings = {}
    for n, (model, inside, outside, drop) in enumerate(sheet.table.body):
        ours, theirs = probed[model, "d"], probed[model, "far"]
        assert [inside, outside] == [f"{r['value']:.2f} ± {r['ci95']:.2f}" for r in (ours, theirs)]
        assert drop == f"{theirs['drop']:.2f}"
        (panel,) = chart.data["points"].values()
        assert panel[model][:2] == (ours["value"], theirs["value"])
        standings[model] = sheet.marks.get((n, 2))
    assert standings.pop("noise") is None
    assert standings.pop(max(standings, key=lambda m: probed[m, "far"]["value"])) == "best"
    assert list(standings.values()) == ["tied"]


def test_seeds_make_one_cell_with_their_spread(tmp_path):
    world.stores(tmp_path, ["a", "b"], CLASSES)
    runs = [world.episodes(seed=seed, classifier="proto", shots=1).rows for seed in (1, 2, 3)]
    (sheet,) = parts("Few-shot")
    assert [line[1] for line in sheet.table.body] == ["a", "b"]
    for line, rows in zip(sheet.table.body, zip(*runs, strict=True), strict=True):
        values = [row["value"] for row in rows]
        assert line[2].startswith(f"{np.mean(values):.2f} ± ")
        assert line[2].endswith(f"sd {np.std(values, ddof=1):.2f}")


def test_namesakes_are_never_averaged_or_joined(tmp_path):
    records = [
        ood.probe(imported(tmp_path, *blobs(dim=dim)), shots=shots, episodes=20).records[0]
        for shots, dim in ((1, 8), (5, 16))
    ]
    chart, sheet = build.SECTIONS["Few-shot"](Findings(records))
    assert len({line[1] for line in sheet.table.body}) == len(chart.data["lines"]["proto"]) == 2


def test_the_area_under_a_drawn_roc_curve_is_the_auroc(tmp_path):
    world.stores(tmp_path, ["a"], CLASSES, each=200)
    (record,) = world.open_set("dog").records
    (panel,) = parts("Open-set recognition")[0].data["lines"].values()
    expected = roc_auc_score(record.arrays["unknown"], record.arrays["scores"])
    assert np.trapezoid(panel["a"].y, panel["a"].x) / 1e4 == pytest.approx(expected, abs=1e-3)
    assert [row["samples"] for row in parts("Provenance and coverage")[0].rows] == [1000, 1000]


def test_multi_label_results_and_imported_predictions_have_a_place(tmp_path):
    ids = [f"s{n}" for n in range(180)]
    for seed, split in enumerate(("train", "test")):
        features, labels = blobs(seed=seed)
        several = np.stack([labels, np.where(features[:, 0, 0] > 0, "up", "")], axis=1)
        imported(tmp_path, features, several, "a", "multi", split)
        imported(tmp_path, features, labels, "a", "d", split, ids=np.char.add(ids, split))
    mean_ap = ood.probe(train="multi:train", test="multi:test", classifier="lr", C=1).value
    accuracy = ood.probe(train="d:train", test="d:test", classifier="proto").value
    lines = [f"{id}test,{label}" for id, label in zip(ids, labels, strict=True)]
    (tmp_path / "right.csv").write_text("\n".join(["id,prediction", *lines]))
    ood.import_predictions(tmp_path / "right.csv", model="oracle", dataset="d", split="test")
    tables = ood.write_report(tmp_path / "out").parent / "tables"
    assert float(read(tables / "shift-multi-train-lr-c-1.csv")[0]["value"]) == mean_ap
    (agreement,) = read(tables / "agreement-d-train-proto.csv")
    assert float(agreement["value"]) == pytest.approx(accuracy)


def test_nothing_overlaps_with_twelve_encoders_and_fifty_classes(tmp_path):
    models = [f"vit_base_patch16_224.pretrained_{n}" for n in range(12)]
    world.stores(tmp_path, models, [f"Tomato___Spider_mites {n}" for n in range(50)], each=3)
    world.shift()
    findings = Findings(current_records(Workspace.at()))
    sections = ("In and out of distribution", "Class by class")
    charts = [p for name in sections for p in build.SECTIONS[name](findings) if type(p) is Chart]
    assert len({look[:2] for look in findings.looks.values()}) == 12
    for chart in charts:

        def checked(chart=chart):
            figure = chart.draw(**chart.data)
            figure.draw_without_rendering()
            texts = [text for legend in figure.legends for text in legend.texts]
            for axes in figure.axes:
                texts += [axes.title, axes.xaxis.label, axes.yaxis.label]
                texts += (
                    axes.get_yticklabels()
                    if len(figure.axes) > 1 or "drop" in chart.name[0]
                    else []
                )
            boxes = [text.get_window_extent() for text in texts if text.get_text()]
            assert all(box.count_overlaps(boxes) == 1 for box in boxes), chart.name
            return figure

        canvas.render(checked, {}, [])


def test_writing_again_spares_the_users_files_and_drops_stale_ones(tmp_path, monkeypatch):
    world.stores(tmp_path, ["a"], CLASSES)
    out, curve = tmp_path / "out", world.episodes(classifier="proto").records
    (out / "figures").mkdir(parents=True)
    (out / "figures" / "mine.png").write_text("mine")
    ood.write_report(out)
    first = {path: path.read_bytes() for path in out.glob("*/*")}
    monkeypatch.setattr(build, "render", None)  # nothing has changed, so nothing is drawn
    ood.write_report(out)
    assert {path: path.read_bytes() for path in out.glob("*/*")} == first
    ood.write_report(out, records=curve[:1])
    assert [path.name for path in out.glob("figures/*")] == ["mine.png"]
    edited = out / "tables" / "stores.tex"
    edited.write_text("my own caption")
    with pytest.raises(ood.OodError, match=r"stores\.tex"):
        ood.write_report(out, records=curve[:1])
    assert edited.read_text() == "my own caption"


def test_filters_and_mistakes(tmp_path):
    out = tmp_path / "out"
    assert "ood probe" in cli("report", "--out", out).err and not out.exists()
    world.stores(tmp_path, ["a", "b"], CLASSES)
    world.episodes(classifier="proto", shots=1)
    assert "result of typo" in cli("report", "--out", out, "--model", "a", "--model", "typo").err
    assert "is a file" in cli("report", "--out", __file__).err
    script = "import ood, sys; ood.write_report(sys.argv[1], model='b'); print(*sys.modules)"
    assert (
        "torch"
        not in subprocess.check_output([sys.executable, "-c", script, out], text=True).split()
    )
    assert [row["model"] for row in read(out / "tables" / "few-shot-far-3-way.csv")] == ["b"]
