import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import normalize

from oodgate_detectors import Head, Training
from tests.helpers import blobs


def test_the_discriminant_is_scikit_learns_centred_and_scaled():
    features, labels = blobs()
    logits = Head.discriminant(Training(features, labels).gaussians(), 0.4, 1).logits(features)
    reference = LinearDiscriminantAnalysis("lsqr", 0.4).fit(normalize(features), labels)
    expected = reference.decision_function(normalize(features))
    expected -= expected.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(logits / logits.std(), expected / expected.std(), atol=1e-6)
