import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from anndata import AnnData
from click.testing import CliRunner
from PIL import Image

import gmnbio as gb
from gmnbio.cli import gmnbio
from gmnbio.fewshot import Classifier, members_of
from gmnbio.fewshot.episodes import distort, draw

METHODS = ["gmn", "siamese", "matching", "cosine"]


def labelled(X, truth):
    """Only the first sample of each class shows its label."""
    truth = pd.Series(truth).rename(str)
    return AnnData(np.float32(X), obs=pd.DataFrame({"kind": truth.mask(truth.duplicated()), "truth": truth}))


def blobs(sizes=(30, 30, 30), names=("B", "CD4/CD8", "=NK")):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    return labelled(
        8 * np.eye(4)[codes] + np.random.default_rng(0).normal(size=(len(codes), 4)), np.array(names)[codes]
    )


def hidden_classes(n_classes, seed):
    """Classes that differ in three quiet features, beside five loud ones that mean nothing."""
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(n_classes), 10)
    signal = rng.normal(size=(n_classes, 3))[codes] + 0.05 * rng.normal(size=(len(codes), 3))
    adata = labelled(np.c_[signal, 3 * rng.normal(size=(len(codes), 5))], codes)
    adata.obsm["raw_values"] = adata.X
    return adata


def as_background(adata):
    adata.obs["kind"] = adata.obs["truth"]
    return adata


def accuracy(adata):
    asked = adata.obs[adata.obs["kind"].isna()]
    return np.mean(asked["gmn_label"].to_numpy() == asked["truth"].to_numpy())


@pytest.mark.parametrize("method", METHODS)
def test_every_method_labels_clear_classes_with_probabilities(method):
    adata = blobs()
    gb.tl.label(adata, labels="kind", method=method, steps=20)
    chances = adata.obsm["gmn_label_probabilities"]
    assert accuracy(adata) > 0.95
    np.testing.assert_allclose(chances.sum(1), 1, atol=1e-5)
    assert list(adata.uns["gmn_label"]["classes"][chances.argmax(1)]) == list(adata.obs["gmn_label"])


def test_chains_follow_classes_that_the_nearest_example_cuts_across():
    rng = np.random.default_rng(0)
    along = np.r_[np.linspace(0, 4, 80), np.linspace(4, 0, 80)]
    side = np.repeat([0, 1], 80)
    adata = labelled(np.c_[along, 1.5 * side] + 0.05 * rng.normal(size=(160, 2)), side)
    adata.obsm["plane"] = adata.X
    by = {
        m: gb.tl.label(adata, labels="kind", method=m, use_rep="plane", copy=True) for m in ("gmn", "cosine")
    }
    assert accuracy(by["gmn"]) > 0.95
    assert accuracy(by["cosine"]) < 0.85
    assert "gmn_label" not in adata.obs


@pytest.mark.parametrize("method", ["gmn", "cosine"])
@pytest.mark.parametrize(("apart", "n_examples", "within"), [(8, 1, 0.03), (2, 1, 0.15), (0, 25, 0.15)])
def test_stated_probabilities_say_how_often_labels_are_right(method, apart, n_examples, within):
    codes = np.tile(np.arange(3), 100)
    adata = labelled(apart * np.eye(8)[codes] + np.random.default_rng(0).normal(size=(300, 8)), codes)
    adata.obs["kind"] = adata.obs["truth"].where(np.arange(300) < 3 * n_examples)
    gb.tl.label(adata, labels="kind", method=method)
    stated = adata.obs["gmn_label_probability"][3 * n_examples :].mean()
    assert abs(stated - accuracy(adata)) < within


def test_lone_examples_of_overlapping_classes_are_doubted(monkeypatch):
    codes = np.tile(np.arange(3), 100)
    adata = labelled(np.random.default_rng(0).normal(size=(300, 8)), codes)
    doubted = gb.tl.label(adata, labels="kind", copy=True)
    monkeypatch.setattr("gmnbio.fewshot.walks.DISPUTED", 0)
    gb.tl.label(adata, labels="kind")
    assert doubted.obs["gmn_label"].equals(adata.obs["gmn_label"])
    assert accuracy(adata) < doubted.obs["gmn_label_probability"][3:].mean()
    assert (doubted.obs["gmn_label_probability"] < adata.obs["gmn_label_probability"])[3:].all()
    assert "may be too high" in doubted.uns["gmn_label"]["notes"][0]


def test_a_rare_class_is_not_inflated():
    adata = blobs(sizes=(200, 15, 4))
    gb.tl.label(adata, labels="kind")
    assert accuracy(adata) > 0.98


@pytest.mark.parametrize("method", METHODS)
def test_a_background_teaches_which_features_matter(method):
    adata, background = hidden_classes(5, seed=0), as_background(hidden_classes(40, seed=1))
    settings = {"labels": "kind", "use_rep": "raw_values", "copy": True}
    untrained = gb.tl.label(adata, method="cosine", **settings)
    trained = gb.tl.label(adata, method=method, background=background, steps=40, **settings)
    assert accuracy(untrained) < 0.5 and accuracy(trained) > 0.8


@pytest.mark.parametrize("method", ["gmn", "siamese", "matching"])
def test_training_a_head_lowers_its_loss_on_new_classes(method):
    def tensors(adata):
        return torch.tensor(adata.X[:, :3]), members_of(torch.tensor(adata.obs["truth"].to_numpy()))

    classifier = Classifier([3], [method])
    rows, members = tensors(hidden_classes(20, seed=0))
    episode = classifier.embedding(rows)[members][None]
    before = classifier.heads[method].loss(episode, torch.Generator().manual_seed(0))
    classifier.fit_heads(*tensors(hidden_classes(40, seed=1)), steps=20)
    assert classifier.heads[method].loss(episode, torch.Generator().manual_seed(0)) < 0.99 * before


def test_fine_tuning_changes_a_copy_only():
    classifier = Classifier([4], ["gmn"])
    rows = torch.randn(6, 4, generator=torch.Generator().manual_seed(0))
    plain, tuned, again = (
        classifier.predict("gmn", rows[:3], torch.arange(3), rows[3:], tune) for tune in (False, True, False)
    )
    assert torch.equal(plain, again) and not torch.equal(plain, tuned)


def test_draws_stay_within_their_class_and_repeat_only_in_a_small_one():
    classes = torch.tensor([2, 0, 2, 1, 2, 0, 2])
    drawn, rows = draw(members_of(classes), 5, 3, torch.Generator().manual_seed(0))
    assert (classes[rows] == drawn[:, None]).all()
    assert {int(c): len(r.unique()) for c, r in zip(drawn, rows, strict=True)} == {0: 2, 1: 1, 2: 3}


def test_a_turn_is_a_quarter_rotation(monkeypatch):
    monkeypatch.setattr("gmnbio.fewshot.episodes.JITTER", 0)
    image = torch.arange(32.0).view(4, 4, 2)
    turned = distort(image.view(1, -1), image.shape, torch.ones(1), torch.Generator())
    torch.testing.assert_close(turned.view_as(image), image.rot90(), atol=1e-4, rtol=0)


def test_an_order_and_the_given_labels_survive_and_an_empty_sample_gets_none():
    adata = blobs()
    adata.obs.loc["5", "kind"] = "=NK"
    adata.obs.loc["6", "kind"] = " Unknown"
    adata.X[7] = np.nan
    adata.uns["gmn"], adata.obsm["X_gmn"] = {"verdict": "ordered"}, np.ones((90, 1))
    gb.tl.label(adata, labels="kind", method="cosine")
    assert list(adata.obs["gmn_label"][5:7]) == ["=NK", "B"] and pd.isna(adata.obs["gmn_label"]["7"])
    assert adata.uns["gmn"] == {"verdict": "ordered"} and adata.obsm["X_gmn"].shape == (90, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": "absent"}, "no column"),
        ({"labels": "truth"}, "already has a label"),
        ({"labels": "one"}, "names 1 classes"),
        ({"method": "svm"}, "Unknown method"),
        ({"background": blobs()}, "two samples each"),
        ({"fitted": AnnData(uns={"gmn_label": {"format_version": 99}})}, "upgrade"),
        ({"fitted": blobs()}, "no trained classifier"),
    ],
)
def test_bad_input_is_named(settings, message):
    adata = blobs()
    adata.obs["one"] = adata.obs["kind"].where(adata.obs["kind"] == "B")
    with pytest.raises(gb.InputError, match=message):
        gb.tl.label(adata, **{"labels": "kind", **settings})
    assert "gmn_label" not in adata.obs


def run(*words):
    result = CliRunner().invoke(gmnbio, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_the_command_labels_a_table(tmp_path):
    adata = blobs(names=("B", "CD4/CD8", "T"))
    adata.to_df().add_prefix("f").assign(kind=adata.obs["kind"]).to_csv(tmp_path / "in.csv", index=False)
    run(
        "label",
        tmp_path / "in.csv",
        "--labels",
        "kind",
        "-o",
        tmp_path / "out.h5ad",
        "-o",
        tmp_path / "out.tsv",
    )
    assert list(anndata.read_h5ad(tmp_path / "out.h5ad").obs["gmn_label"]) == list(adata.obs["truth"])
    assert list(pd.read_table(tmp_path / "out.tsv")["gmn_label"]) == list(adata.obs["truth"])


def test_the_command_trains_on_class_folders_and_reuses_the_result(tmp_path):
    rng = np.random.default_rng(0)

    def drawings(count):
        pattern = np.kron(rng.random((4, 4)), np.ones((4, 4)))
        return np.uint8(200 * pattern + 50 * rng.random((count, 16, 16)))

    for name in range(4):
        (tmp_path / "classes" / str(name)).mkdir(parents=True)
        for number, image in enumerate(drawings(4)):
            Image.fromarray(image).save(tmp_path / "classes" / str(name) / f"{number}.png")
    images = np.concatenate([drawings(5) for _ in range(3)]).repeat(2, 1).repeat(2, 2)
    kinds = [name if number == 0 else "" for name in "abc" for number in range(5)]
    np.savez(tmp_path / "new.npz", images=images, kind=kinds)

    command = ["label", tmp_path / "new.npz", "--labels", "kind", "-o"]
    run(*command, tmp_path / "first.h5ad", "--background", tmp_path / "classes", "--steps", 20)
    run(*command, tmp_path / "second.h5ad", "--fitted", tmp_path / "first.h5ad")
    first, second = (anndata.read_h5ad(tmp_path / name) for name in ("first.h5ad", "second.h5ad"))
    assert "".join(first.obs["gmn_label"]) == "aaaaabbbbbccccc"
    np.testing.assert_array_equal(*(result.obsm["gmn_label_probabilities"] for result in (first, second)))
