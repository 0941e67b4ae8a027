import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import normalize

from oodgate_detectors import LinearDiscriminant, MahalanobisPlusPlus, softmax
from tests.helpers import blobs


def test_matches_scikit_learn_and_the_distances():
    features, labels = blobs()
    head = LinearDiscriminant.fit(features, labels, shrinkage=0.4)
    reference = LinearDiscriminantAnalysis("lsqr", 0.4).fit(normalize(features), labels)
    np.testing.assert_allclose(head.weight, reference.coef_, rtol=1e-6)
    distances = MahalanobisPlusPlus.fit(features, labels, shrinkage=0.4).distances(features)
    for logits in (head.logits(features), head.logits_from_distances(distances)):
        np.testing.assert_allclose(
            softmax(logits), reference.predict_proba(normalize(features)), rtol=1e-6
        )
