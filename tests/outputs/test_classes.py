"""Columns are matched to each other and to labels by the classes that their names declare."""

import numpy as np
import pandas as pd
import pytest
from saved_scores import ANIMALS, NEW, OLD, P, Q, Y, assert_measures, classifiers, two_models
from scipy.special import softmax

from repdiff import InputError
from repdiff.models.model import ModelInfo
from repdiff.outputs.class_labels import find_columns, names_from_folders
from repdiff.outputs.classes import match_classes


def table(scores, names, form="{}"):
    return pd.DataFrame(scores, columns=[form.format(name) for name in names])


def info(names, kind=None, count=None):
    return ModelInfo("m", kind, classes=names, output_shape=(count or len(names),))


@pytest.mark.parametrize("form", ["class_{}", "p{}", "logit[{}]", "{}_score", "{:02}", "{}.0"])
def test_numbered_columns_in_alphabetical_order_follow_their_numbers(form):
    old, new, y = two_models(12)
    sorted_old = table(old, range(12), form).sort_index(axis=1)
    found = classifiers(sorted_old, table(new, range(12), "y{}"), labels=y)
    assert_measures(found, softmax(old, 1), softmax(new, 1), y)


def test_numbered_columns_out_of_order_are_refused_against_outputs_without_names():
    with pytest.raises(InputError, match="may follow either order"):
        classifiers(OLD, table(NEW, range(4), "class_{}").iloc[:, ::-1])


@pytest.mark.parametrize("form", ["prob_{}", "P({})", "{}_probability", "new score: {}"])
def test_class_names_are_found_inside_the_names_of_columns(form):
    old, new = table(P, ANIMALS, form), table(Q, np.char.upper(ANIMALS)).iloc[:, [2, 0, 3, 1]]
    assert_measures(classifiers(old, new, labels=ANIMALS[Y]), y=Y)
    assert_measures(classifiers(old, Q, labels=ANIMALS[Y]), y=Y)


def test_tables_that_share_no_name_are_paired_only_in_a_stated_order(tmp_path):
    table(Q, "wxyz").iloc[:, ::-1].to_csv(file := tmp_path / "new.csv", index=False)
    with pytest.raises(InputError, match=r"scores\.csv:a,b"):
        classifiers(table(P, ANIMALS), file)
    for names in (ANIMALS, np.array(list("wxyz"))):
        assert_measures(classifiers(table(P, ANIMALS), f"{file}:w,x,y,z", labels=names[Y]), y=Y)


def test_a_single_column_is_the_score_of_the_class_in_its_name():
    p, q = softmax(OLD[:, :2], 1), softmax(NEW[:, :2], 1)
    for at in (0, 1):
        single = table(q, ANIMALS[:2], "prob_{}").iloc[:, [at]]
        assert_measures(classifiers(table(p, ANIMALS[:2]), single), p, q)
        assert_measures(classifiers(single, table(p, ANIMALS[:2])), q, p)


def test_columns_that_count_from_1_take_labels_from_1_or_from_0_where_only_that_fits():
    old, new = (table(x, range(1, 5), "V{}") for x in (P, Q))
    for labels in (Y, Y + 1):
        assert_measures(classifiers(old, new, labels=labels), y=Y)
    with pytest.raises(InputError, match="or its place"):
        classifiers(old, new, labels=Y.clip(1))
    with pytest.raises(InputError, match=r"numbers in the columns' names \(1, 2, 3, 4\)"):
        classifiers(table(P, range(1, 5)), Q, labels=Y)


def test_a_model_that_declares_its_classes_numbers_them_for_a_table():
    model, labels = info(["no", "maybe", "yes"], "classifier"), np.arange(3)
    for columns in (["p2", "p0", "p1"], ["prob_yes", "prob_no", "prob_maybe"]):
        assert match_classes(model, info(columns)).order.tolist() == [1, 2, 0]
        classes = match_classes(info(columns), model)
        assert classes.names == ["yes", "no", "maybe"]
        assert find_columns("y", labels, classes).tolist() == [1, 2, 0]


def test_nullable_booleans_with_a_gap_name_the_columns_true_and_false():
    right = pd.DataFrame({True: [0.9, 0.2, 0.6, 0.7], False: [0.1, 0.8, 0.4, 0.3]})
    labels = pd.Series([True, False, None, True], dtype="boolean")
    with pytest.warns(match="no label in 1"):
        assert classifiers(right, right, labels=labels).summary["value"]["accuracy_old"] == 1


def test_numbered_folders_are_refused_where_their_sorted_order_is_another():
    def lent(count):
        unnamed = info(None, count=count)
        return names_from_folders(match_classes(unnamed, unnamed), np.arange(count).astype(str))

    assert lent(10) is None
    with pytest.raises(InputError, match="10 before 2"):
        lent(11)


@pytest.mark.parametrize("header", ["2.0,0.0,1.0,3.0", "-1,1,2,3"])
def test_a_header_of_whole_numbers_in_any_form_is_not_taken_for_a_sample(header, tmp_path):
    np.savetxt(file := tmp_path / "p.csv", P, delimiter=",", header=header, comments="")
    with pytest.raises(InputError, match="header=yes"):
        classifiers(file, file)
    assert len(classifiers(f"{file}:header=yes", f"{file}:header=yes").samples) == len(P)


P2, Q2, Y2 = softmax(OLD[:, :2], 1), softmax(NEW[:, :2], 1), Y % 2


def single(p, at, name):
    return pd.DataFrame({name: p[:, at]})


@pytest.mark.parametrize("new", [Q2, *(single(Q2, at, f"p{at}") for at in (0, 1))])
@pytest.mark.parametrize("name", ["prob_0", "P(False)", "p_negative"])
def test_a_single_column_can_name_the_first_class(name, new):
    old = single(P2, 0, name)
    found = classifiers(old, new, labels=Y2)
    assert_measures(found, P2, Q2, Y2)
    assert found.samples.sort_values("id")["old"].tolist() == P2.argmax(1).tolist()
    assert_measures(classifiers(new, old, labels=np.array(["No", "Yes"])[Y2]), Q2, P2, Y2)
    assert classifiers(old, P2.argmax(1)).decisions.changed == 0


@pytest.mark.parametrize("name", [0, "logit_0", "fold_0", "score"])
def test_other_single_columns_score_the_second_class(name):
    assert_measures(classifiers(single(P2, 1, name), Q2, labels=Y2), P2, Q2, Y2)


@pytest.mark.parametrize(
    ("name", "at", "classes"),
    [
        ("score", 1, ["No", "Yes"]),
        ("score", 1, [-1, 1]),
        ("p_fraud", 1, ["legit", "fraud"]),
        ("prob_1", 0, [1, 2]),
        ("not_spam_prob", 0, ["not spam", "spam"]),
    ],
)
def test_two_labels_meet_a_single_column_by_its_name_or_by_convention(name, at, classes):
    old, new, classes = single(P2, at, name), single(Q2, at, name), np.array(classes)
    assert_measures(classifiers(old, new, labels=classes[Y2]), P2, Q2, Y2)
    assert classifiers(old, classes[P2.argmax(1)]).decisions.changed == 0


def test_a_single_column_whose_class_is_open_is_refused():
    with pytest.raises(InputError, match="name its column after its class"):
        classifiers(P2[:, 1], Q2[:, 1], labels=ANIMALS[Y2])
    with pytest.raises(InputError, match="prob_0 or prob_1"):
        classifiers(single(P2, 0, "score_0"), Q2)
    for new in (single(Q2, 1, "prob_cat"), Q2):
        with pytest.raises(InputError, match="opposite classes"):
            classifiers(single(P2, 0, "prob_owl"), new)
    assert_measures(classifiers(single(P2, 1, "prob_small"), single(Q2, 1, "prob_large")), P2, Q2)


def test_one_hot_labels_are_matched_by_name_or_else_by_position():
    assert_measures(classifiers(P, Q, labels=np.eye(4)[Y]), y=Y)
    dummies = pd.get_dummies(ANIMALS[Y], prefix="is")
    assert_measures(classifiers(table(P, ANIMALS), Q, labels=dummies), y=Y)


def test_columns_in_another_order_than_the_folders_need_a_stated_order(tmp_path):
    image = pytest.importorskip("PIL.Image")
    names, y = np.sort(ANIMALS), np.arange(12) // 3
    for at, name in enumerate(names[y]):
        (folder := tmp_path / "data" / name).mkdir(parents=True, exist_ok=True)
        image.new("RGB", (2, 2), (at, 0, 0)).save(folder / f"{at:02}.png")
    table(P[:12], names).iloc[:, ::-1].to_csv(file := tmp_path / "old.csv", index=False)
    with pytest.raises(InputError, match="not in the order of the class folders"):
        classifiers(file, Q[:12], data=tmp_path / "data")
    found = classifiers(f"{file}:{','.join(names)}", Q[:12], data=tmp_path / "data")
    assert_measures(found, P[:12], Q[:12], y)


def test_the_only_output_of_a_model_is_the_second_class_although_it_is_numbered_0():
    classes = match_classes(info(["LABEL_0"], "classifier"), info(None, count=2))
    assert not classes.reordered
    assert find_columns("y", np.arange(2), classes).tolist() == [0, 1]
