import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from shortcut.splits.kfold import PatientKFold

RNG = np.random.default_rng(0)
IDS = np.repeat(np.arange(60), 4)
Y = IDS % 2
X = RNG.normal(size=(60, 8))[IDS] + RNG.normal(size=(240, 8)) / 20


def get_test_groups(ids, y, **options):
    return {frozenset(ids[test]) for _, test in PatientKFold(**options).split(ids, y, ids)}


def test_a_memorizing_model_scores_high_with_kfold_and_low_with_patient_kfold():
    model = KNeighborsClassifier(1)
    assert cross_val_score(model, X, Y, cv=KFold(shuffle=True, random_state=0)).mean() > 0.95
    assert cross_val_score(model, X, Y, groups=IDS, cv=PatientKFold(5)).mean() < 0.7


@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_over_a_pipeline_accepts_the_splitter(routing):
    model = make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(model, {"logisticregression__alpha": [1, 10]}, cv=PatientKFold(3))
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(pd.DataFrame(X), pd.Series(Y), groups=pd.Series(IDS, index=IDS[::-1]))
    assert search.n_splits_ == 3


def test_folds_depend_on_the_seed_and_not_on_the_row_order():
    order = RNG.permutation(240)
    assert get_test_groups(IDS, Y) == get_test_groups(IDS[order], Y[order])
    assert len({frozenset(get_test_groups(IDS, Y, seed=seed)) for seed in range(10)}) == 10


@pytest.mark.parametrize("y", [None, Y.astype(str), np.c_[Y, IDS < 9], X[:, 0], Y[:, None]])
def test_each_row_is_tested_once_for_every_target_type(y):
    mixed_format_ids = [f"{id_:03}" if row % 2 else float(id_) for row, id_ in enumerate(IDS)]
    folds = list(PatientKFold(4).split(X, y, mixed_format_ids))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(240))
    assert all(set(IDS[train]).isdisjoint(IDS[test]) and len(test) == 60 for train, test in folds)


def test_a_class_missing_from_a_fold_is_named_in_a_warning():
    with pytest.warns(UserWarning, match="Missing from some: 'rare'"):
        PatientKFold(5).split(X, np.where(IDS < 2, "rare", "common"), IDS)


@pytest.mark.parametrize(
    ("groups", "message"),
    [(None, "groups=ids"), ([None, *IDS[1:]], "blank in 1"), (Y, "2 patients"), (IDS[1:], "239")],
)
def test_invalid_groups_are_rejected(groups, message):
    with pytest.raises(ValueError, match=message):
        PatientKFold(5).split(X, Y, groups)
