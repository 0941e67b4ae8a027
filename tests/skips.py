"""A pytest plugin with which CI fails on a skip that it does not expect."""

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--only-skip",
        action="append",
        metavar="TEST",
        help="the name of a test that may skip; if any is given, every other skip fails",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _failed_if_unexpected((yield), item)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _failed_if_unexpected((yield), collector)


def _failed_if_unexpected(report, node):
    expected = node.config.getoption("--only-skip")
    if (
        expected
        and report.skipped
        and not hasattr(report, "wasxfail")
        and node.name not in expected
    ):
        reason = report.longrepr[-1]
        report.outcome = "failed"
        report.longrepr = f"{reason}. CI expects this test to run: install what it needs in .ci/run"
    return report
