"""Each detector against a calculation that shares no code with it."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
import sklearn
import torch
import transformers
from scipy.spatial.distance import cdist
from sklearn.covariance import EmpiricalCovariance, LedoitWolf, MinCovDet
from sklearn.decomposition import KernelPCA
from sklearn.metrics import roc_auc_score
from toy_wrappers import WordWeights

from textattack_detect import Batch
from textattack_detect._models.victim import Victim
from textattack_detect.detectors import FGWS, LID, LM, MDRE, MLE, RDE, GradMask, Softmax, _geometry
from textattack_detect.detectors._mahalanobis import robust_gaussian

corrected_estimate = pytest.mark.skipif(
    tuple(map(int, sklearn.__version__.split(".")[:2])) < (1, 8),
    reason="earlier versions of MinCovDet, which these tests compare with, are biased",
)


def plain(folder, texts):
    """Probabilities and first-token layers, one unpadded text at a time."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        inputs = (tokenizer(text, truncation=True, return_tensors="pt") for text in texts)
        outputs = [model(**one, output_hidden_states=True) for one in inputs]
    probabilities = np.array([output.logits[0].double().softmax(0) for output in outputs])
    layers = np.array([[s[0, 0].numpy() for s in output.hidden_states[1:]] for output in outputs])
    return probabilities, layers.astype(float)


@pytest.fixture(scope="module")
def case(models, reviews):
    """A three-class victim; the reference, and the queries."""
    victim = Victim.of(models.pairs)
    probabilities, layers = plain(models.pairs, reviews[:620])
    classes = probabilities.argmax(axis=1)
    assert np.bincount(classes[:600], minlength=3).min() > 20
    return victim, Batch(reviews[:600], victim), Batch(reviews[600:620], victim), classes, layers


def scores(detector, reference, queries):
    detector.fit(reference)
    return detector.score(queries)


def test_softmax(models, case):
    queries = case[2]
    expected = 1 - plain(models.pairs, queries.texts)[0].max(axis=1)
    assert Softmax().score(queries) == pytest.approx(expected, abs=1e-5)


def test_softmax_tells_very_sure_predictions_apart():
    victim = Victim.of(lambda texts: [[0.0, 40.0 + len(text)] for text in texts])
    found = Softmax().score(Batch(["a", "aa"], victim))
    assert found == pytest.approx([math.exp(-41), math.exp(-42)], rel=1e-6, abs=0)


class Drawn(SimpleNamespace):
    def __len__(self):
        return len(self.predictions)


def gaussian_victim(size, width):
    """Embeddings drawn at random, in place of a model's."""
    rng = np.random.default_rng(0)
    layers = (rng.normal(size=(size, 1, width)) @ rng.normal(size=(width, width))).astype("f4")
    probabilities = np.eye(2)[np.arange(size) % 2]
    return Drawn(
        embeddings=layers[:, 0], probabilities=probabilities, predictions=np.arange(size) % 2
    )


@pytest.mark.parametrize(("size", "estimator"), [(200, EmpiricalCovariance), (24, LedoitWolf)])
def test_mle(size, estimator):
    batch = gaussian_victim(size, 8)
    points, detector = batch.embeddings.astype(float), MLE()
    fits = [estimator().fit(points[label::2]) for label in (0, 1)]
    expected = [fits[row % 2].mahalanobis(points[[row]])[0] for row in range(size)]
    assert scores(detector, batch, batch) == pytest.approx(expected, rel=1e-6)
    assert ("shrinkage" in detector.state["note"]) == (estimator is LedoitWolf)


@corrected_estimate
def test_rde():
    """With outliers, which the plain covariance would be drawn to."""
    reference, queries = gaussian_victim(1200, 8), gaussian_victim(1300, 8)
    reference.embeddings /= 4
    reference.embeddings[:120] = reference.embeddings[:120] / 3 + 1.5
    queries.embeddings /= 4
    analysis = KernelPCA(4, kernel="rbf", gamma=1 / 8, eigen_solver="dense")
    projected = analysis.fit_transform(reference.embeddings.astype(float))
    asked, found = analysis.transform(queries.embeddings), scores(RDE(4), reference, queries)

    def errors(estimator):
        fits = [estimator().fit(projected[label::2]) for label in (0, 1)]
        expected = np.stack([fit.mahalanobis(asked) for fit in fits], axis=1)
        return np.abs(found / expected[np.arange(1300), queries.predictions] - 1)

    assert np.median(errors(lambda: MinCovDet(random_state=0))) < 0.03
    assert np.median(errors(EmpiricalCovariance)) > 0.1


@corrected_estimate
@pytest.mark.parametrize("width", [1, 3, 20])
@pytest.mark.parametrize("outliers", [0, 250])
def test_the_robust_gaussian_is_scikit_learn_s(width, outliers):
    rng = np.random.default_rng(width)
    points = rng.normal(size=(1000, width)) @ rng.normal(size=(width, width))
    points[:outliers] += 40
    mean, covariance = robust_gaussian(points)
    expected = MinCovDet(random_state=0).fit(points)
    ours = cdist(points, [mean], "mahalanobis", VI=np.linalg.inv(covariance))[:, 0] ** 2
    assert np.median(np.abs(ours / expected.mahalanobis(points) - 1)) < 0.05


def test_the_robust_gaussian_of_points_that_mostly_coincide_is_finite():
    points = np.vstack([np.ones((80, 3)), np.random.default_rng(0).normal(size=(20, 3))])
    mean, covariance = robust_gaussian(points)
    assert mean == pytest.approx([1, 1, 1])
    assert np.isfinite(covariance).all()


def test_rde_takes_fewer_components_for_a_small_class():
    batch, detector = gaussian_victim(60, 16), RDE()
    assert np.isfinite(scores(detector, batch, batch)).all()
    assert detector.state["note"] == "6 components, as a class is small"


def lid_by_hand(distances, k):
    nearest = sorted(distances)[:k]
    return -k / sum(math.log(distance / nearest[-1]) for distance in nearest)


def test_lid(case):
    _, reference, queries, _, layers = case
    expected = [
        [lid_by_hand(cdist(query[[layer]], layers[:600, layer])[0], 12) for layer in range(2)]
        for query in layers[600:]
    ]
    assert scores(LID(k=12), reference, queries) == pytest.approx(np.array(expected), rel=1e-3)


def test_lid_leaves_out_a_query_that_is_in_the_reference(case):
    victim, reference, _, _, layers = case
    expected = [lid_by_hand(cdist(layers[:1, n], layers[1:600, n])[0], 12) for n in range(2)]
    found = scores(LID(k=12), reference, Batch(reference.texts[:1], victim))
    assert found[0] == pytest.approx(expected, rel=1e-3)


def test_lid_is_finite_when_all_neighbours_coincide(victim):
    same = Batch(["a good film"] * 30, victim)
    assert np.isfinite(scores(LID(k=5), same, Batch(["a good film", "dull"], victim))).all()


@pytest.mark.parametrize("head_size", [0, 8])
def test_mdre(models, case, head_size):
    _, reference, queries, classes, layers = case
    spaces = [layers[:, -1], plain(models.encoder, reference.texts + queries.texts)[1][:, -1]]
    detector = MDRE(("victim", models.encoder), head_size)
    found = scores(detector, reference, queries)
    if head_size:
        heads = detector.state["head-0"], detector.state["head-1"]
        spaces = [np.tanh(own @ w + b) for own, (w, b) in zip(spaces, heads, strict=True)]
    expected = [
        [cdist(space[[row]], space[:600][classes[:600] == classes[row]]).min() for space in spaces]
        for row in range(600, 620)
    ]
    assert found == pytest.approx(np.array(expected), rel=1e-3, abs=1e-4)


def test_mdre_s_head_finds_the_one_direction_that_holds_the_task():
    """Queries are predicted as class 0. Half of them look like class 1 to the encoder."""
    states = np.random.default_rng(0).normal(size=(1200, 64)).astype("f4")
    classes = np.arange(1200) % 2
    states[:, 0] = states[:, 0] / 4 + 2 * classes - 1
    reference = Drawn(
        embeddings=states[:1000], predictions=classes[:1000], probabilities=np.eye(2)[classes]
    )
    queries = Drawn(embeddings=states[1000:], predictions=np.zeros(200, int))
    plain, headed = (
        roc_auc_score(classes[1000:], scores(MDRE(("victim",), size), reference, queries)[:, 0])
        for size in (0, 32)
    )
    assert plain < 0.8 < 0.97 < headed


def test_nearest_distances_agree_across_blocks(monkeypatch):
    monkeypatch.setattr(_geometry, "_QUERY_BLOCK", 3)
    monkeypatch.setattr(_geometry, "_POINT_BLOCK", 7)
    queries, points = np.split(np.random.default_rng(0).normal(size=(60, 4)), [10])
    expected = np.sort(cdist(queries, points), axis=1)[:, :9]
    assert _geometry.nearest_distances(queries, points, 9) == pytest.approx(expected)


def test_lm(models, victim):
    model = transformers.AutoModelForCausalLM.from_pretrained(models.lm)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.lm)

    def losses(text):
        ids = torch.tensor([[2, *tokenizer(text, add_special_tokens=False).input_ids]])
        return [model(ids, labels=ids).loss.item()] * (ids.shape[1] - 1)

    first, second = "A good film, wondrfully made.", "It drags."
    detector = LM(model=models.lm)
    assert detector.score(Batch([first], victim)) == pytest.approx([losses(first)[0]], rel=1e-4)
    expected = np.mean(losses(first) + losses(second))
    assert detector.score(Batch([(first, second)], victim)) == pytest.approx([expected], rel=1e-4)
    assert max(detector.explain(Batch([first], victim))[0], key=lambda w: w.weight).start == 13


@pytest.mark.parametrize("count", [1, 3])
def test_gradmask(models, case, count):
    queries = case[2]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(models.pairs)
    tokenizer = transformers.AutoTokenizer.from_pretrained(models.pairs)
    expected = []
    for text in queries.texts:
        ids = tokenizer(text, return_tensors="pt").input_ids
        embeddings = model.get_input_embeddings()(ids).detach().requires_grad_()
        before = model(inputs_embeds=embeddings).logits[0].softmax(0)
        (-before.max().log()).backward()
        ids[0, 1 + embeddings.grad[0, 1:-1].norm(dim=1).topk(count).indices] = 4
        after = model(ids).logits[0].softmax(0)
        expected.append((before - after)[before.argmax()].item() ** 2)
    assert GradMask(tokens=count).score(queries) == pytest.approx(expected, rel=1e-2, abs=1e-7)


def test_fgws(tmp_path):
    listing = {"peachy": ["nice", "good", "swell"], "good": ["nice"], "lousy": ["vile"]}
    (tmp_path / "list.json").write_text(json.dumps(listing))
    victim = Victim.of(WordWeights({"good": 3, "nice": 2, "peachy": -1, "lousy": -2}))
    detector = FGWS(synonyms=(str(tmp_path / "list.json"),), percentile=50, speller=None)
    detector.fit(Batch(["good good good good film film film", "nice nice peachy lousy"], victim))
    batch = Batch(["A Peachy film", "a good film", "a lousy film", "good good peachy"], victim)

    def logistic(logit):
        return 1 / (1 + math.exp(-logit))

    # The last text gains confidence, which counts as no loss.
    assert detector.score(batch) == pytest.approx([logistic(1) - logistic(-3), 0, 0, 0])
    ((word,), *others, _) = detector.explain(batch)
    assert (word.word, word.start, word.end, word.replacement) == ("Peachy", 2, 8, "Good")
    assert word.weight == pytest.approx(math.log(5) - math.log(2))
    assert others == [[], []]
