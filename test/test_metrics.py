import numpy as np
import pytest

from hetpr_ros.evaluation.metrics import Outcomes

NONE = np.inf


def test_a_case_worked_by_hand():
    # score  revisit  rank | TP FP FN  precision  recall
    #  0.9     yes      1  |  1  0  4      1       1/5
    #  0.8     no       -  |  1  1  4     1/2      1/5
    #  0.7     yes      1  |  2  1  3     2/3      2/5
    #  0.6     yes      3  |  2  2  2     1/2      1/2
    #  0.5     yes      1  |  3  2  1     3/5      3/4
    #  none    yes      -  |  never accepted
    outcomes = Outcomes(
        scores=np.array([0.5, 0.9, -np.inf, 0.7, 0.8, 0.6]),
        revisit=np.array([True, True, True, True, False, True]),
        ranks=np.array([1, 1, NONE, 1, NONE, 3]),
    )
    precision, recall = outcomes.curve()
    np.testing.assert_allclose(precision, [1, 1 / 2, 2 / 3, 1 / 2, 3 / 5])
    np.testing.assert_allclose(recall, [1 / 5, 1 / 5, 2 / 5, 1 / 2, 3 / 4])
    assert (outcomes.recall_at(1), outcomes.recall_at(5)) == (3 / 5, 4 / 5)
    assert outcomes.auc() == pytest.approx(0.2 + 0.2 * 7 / 12 + 0.1 * 7 / 12 + 0.25 * 11 / 20)
    assert outcomes.max_f1() == pytest.approx(2 / 3)
    assert outcomes.average_precision() == pytest.approx((1 + 2 / 3 + 3 / 5) / 5)


def test_equal_scores_are_accepted_together():
    outcomes = Outcomes(np.ones(2), np.array([True, False]), np.array([1, NONE]))
    assert (outcomes.auc(), outcomes.average_precision()) == (0.5, 0.5)


def test_without_revisits_there_are_no_figures_and_without_answers_they_are_zero():
    off_map = Outcomes(np.ones(1), np.array([False]), np.array([NONE]))
    assert {off_map.recall_at(1), off_map.auc(), off_map.max_f1(), off_map.average_precision()} == {None}
    silent = Outcomes(np.array([-np.inf]), np.array([True]), np.array([NONE]))
    assert {silent.recall_at(1), silent.auc(), silent.max_f1(), silent.average_precision()} == {0}
