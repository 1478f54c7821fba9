"""Estimators of scikit-learn, and graphs like their exports, against what they predict."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import rel_entr, softmax
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import repdiff
from repdiff import InputError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 4))
NUMBERS = (X[:, :3] + RNG.normal(size=(120, 3))).argmax(1)
NAMES = np.array(["fox", "cat", "hen"])[NUMBERS]


def values(*given, **options):
    return repdiff.diff(*given, **options).summary["value"]


def changed(old, new, data=X):
    return pytest.approx((old.predict(data) != new.predict(data)).mean())


def kl(old, new, data=X):
    return pytest.approx(
        rel_entr(old.predict_proba(data), new.predict_proba(data)).sum(1).mean(), 1e-4
    )


@pytest.mark.parametrize("labels", [NAMES, 10 * NUMBERS + 5], ids=["names", "numbers"])
def test_classifiers_are_compared_by_their_probabilities_and_name_their_classes(labels):
    old, new = LogisticRegression().fit(X, labels), GaussianNB().fit(X / 6, labels)
    found = values(old, new, X, labels=labels)
    assert (found["disagreement"], found["kl"]) == (changed(old, new), kl(old, new))
    assert found["accuracy_new"] == pytest.approx(new.score(X, labels))


def test_a_forest_may_give_a_class_no_probability():
    old, new = RandomForestClassifier(3, random_state=0).fit(X, NAMES), GaussianNB().fit(X, NAMES)
    found = values(old, new, X)
    assert (found["disagreement"], found["kl"]) == (changed(old, new), kl(old, new))
    assert repdiff.diff(old, old, X).first_drift is None


def test_a_margin_or_a_threshold_decides_where_the_estimator_has_one():
    yes = NUMBERS == 0
    old = LogisticRegression().fit(X, yes)
    for new in (LinearSVC(C=0.01), FixedThresholdClassifier(LogisticRegression(), threshold=0.2)):
        found = values(old, new.fit(X, yes), X, labels=yes)
        assert 0 < found["disagreement"] == changed(old, new)
        assert found["accuracy_new"] == pytest.approx(new.score(X, yes))
        assert "kl" not in found


def test_decisions_that_contradict_the_probabilities_leave_the_choice_to_the_user():
    class Stubborn(GaussianNB):
        def predict(self, samples):
            return np.where(samples[:, 0] > 0, "cat", "hen")

    old, new = GaussianNB().fit(X, NAMES), Stubborn().fit(X, NAMES)
    with pytest.raises(InputError, match="pass output='predict'"):
        values(old, new, X)
    assert values(old, new, X, output="predict")["disagreement"] == changed(old, new)
    assert values(old, new, X, output="predict_proba")["kl"] == 0


def test_a_pipeline_takes_its_columns_by_name_from_a_frame_or_a_file(tmp_path):
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(site=RNG.choice(["x", "y"], 120))
    coding = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    old = make_pipeline(coding, LogisticRegression()).fit(frame, NAMES)
    new = GaussianNB().fit(frame[["d", "a"]], NAMES)
    right = (old.predict(frame) != new.predict(frame[["d", "a"]])).mean()
    assert values(old, new, frame.assign(y=NAMES))["disagreement"] == pytest.approx(right)
    frame[[*"abcd"]].to_csv(file := tmp_path / "x.csv", index=False)
    assert values(new.predict(frame[["d", "a"]]), new, file)["disagreement"] == 0
    with pytest.raises(InputError, match="has no column 'site'"):
        values(old, new, file)


def test_a_pipeline_takes_texts():
    texts = [" ".join(RNG.choice([name, "ant", "bee", "cat"], 4)) for name in NAMES]
    models = (LogisticRegression(C=strength) for strength in (1, 0.01))
    old, new = (make_pipeline(CountVectorizer(), model).fit(texts, NAMES) for model in models)
    assert values(old, new, texts)["kl"] == kl(old, new, texts)


def test_regressors_transformers_and_several_labels_declare_their_kinds():
    old, new = (model.fit(X, X.sum(1) ** 3) for model in (LinearRegression(), Ridge(50)))
    assert values(old, new, X)["td_sq"] == pytest.approx(
        ((old.predict(X) - new.predict(X)) ** 2).mean()
    )
    found = repdiff.diff(PCA(2).fit(X).transform(X), PCA(2).fit(X), X)
    assert (found.kind, found.first_drift) == ("embedding", None)
    several = (X[:, :3] + RNG.normal(size=(120, 3)) > 0).astype(int)
    old, new = OneVsRestClassifier(GaussianNB()), DecisionTreeClassifier(max_depth=2)
    found = values(old.fit(X, several), new.fit(X, several), X)
    assert found["label_disagreement"] == changed(old, new)


def test_an_estimator_that_was_not_fitted_is_refused():
    with pytest.raises(InputError, match="has not been fitted"):
        values(GaussianNB(), GaussianNB(), X)


def linear_classifier(file, weights, classes, transform="SOFTMAX", zipped=True):
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    from exported_models import write_graph

    make, kinds = onnx.helper, onnx.TensorProto
    common = {"domain": "ai.onnx.ml", "classlabels_strings": classes}
    numbers = {"coefficients": weights.ravel().tolist(), "intercepts": [0.0] * len(classes)}
    nodes = [
        make.make_node(
            "LinearClassifier", ["x"], ["label", "p"], post_transform=transform, **common, **numbers
        ),
        make.make_node("ZipMap", ["p"], ["maps"], **common),
    ]
    entry = make.make_map_type_proto(kinds.STRING, make.make_tensor_type_proto(kinds.FLOAT, []))
    maps = make.make_value_info("maps", make.make_sequence_type_proto(entry))
    x, p = (make.make_tensor_value_info(name, kinds.FLOAT, [None, None]) for name in "xp")
    outputs = [make.make_tensor_value_info("label", kinds.STRING, [None]), maps if zipped else p]
    return write_graph(file, nodes[: 1 + zipped], [x], outputs)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_graph_names_its_classes_and_gives_probabilities_or_else_its_labels(tmp_path, zipped):
    old = LogisticRegression(fit_intercept=False).fit(X, NAMES)
    mirrored = old.coef_[::-1], old.classes_[::-1].tolist()
    file = linear_classifier(tmp_path / "a.onnx", 2 * mirrored[0], mirrored[1], zipped=zipped)
    right = rel_entr(old.predict_proba(X), softmax(2 * old.decision_function(X), 1)).sum(1).mean()
    found = values(old, file, X)
    assert (found["disagreement"], found["kl"]) == (0, pytest.approx(right, 1e-4))
    found = values(old, linear_classifier(tmp_path / "b.onnx", *mirrored, "NONE", zipped), X)
    assert (found["disagreement"], "kl" in found) == (0, False)


def test_an_estimator_that_a_function_returns_takes_its_columns_by_name(tmp_path):
    frame = pd.DataFrame(X, columns=[*"abcd"]).assign(y=NAMES)
    frame.to_pickle(tmp_path / "frame.pkl")
    (tmp_path / "fitting.py").write_text(
        "import pandas, sklearn.naive_bayes\n"
        "def fit():\n"
        f"    frame = pandas.read_pickle({str(tmp_path / 'frame.pkl')!r})\n"
        "    return sklearn.naive_bayes.GaussianNB().fit(frame[['d', 'a']], frame.y)\n"
    )
    right = GaussianNB().fit(X[:, [3, 0]], NAMES).predict(X[:, [3, 0]])
    frame[[*"abcd"]].to_csv(tmp_path / "x.csv", index=False)
    for data in (frame, tmp_path / "x.csv"):
        assert values(right, f"{tmp_path}/fitting.py:fit", data)["disagreement"] == 0


def test_columns_in_another_order_are_refused_for_a_model_that_takes_them_by_position():
    frame = pd.DataFrame(X, columns=[*"abcd"])
    named, plain = GaussianNB().fit(frame[[*"dcba"]], NAMES), GaussianNB().fit(X[:, ::-1], NAMES)
    with pytest.raises(InputError, match="takes them by position"):
        values(named, plain, frame)
    assert values(named, plain, frame[[*"dcba"]])["disagreement"] == 0


def test_a_sparse_matrix_reaches_an_estimator_as_it_is():
    def require_sparse(rows):
        assert sparse.issparse(rows)
        return rows

    x = sparse.coo_array(X * (X > -0.5))
    old = make_pipeline(FunctionTransformer(require_sparse), LogisticRegression()).fit(x, NAMES)
    new = LogisticRegression(C=0.01).fit(x, NAMES)
    found = values(old, new, x, labels=NAMES)
    assert found["disagreement"] == pytest.approx((old.predict(x) != new.predict(x)).mean())
    assert found["accuracy_new"] == pytest.approx(new.score(x, NAMES))
