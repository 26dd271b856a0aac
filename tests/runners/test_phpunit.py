"""Per-test results from PHPUnit."""

import pytest

from tests.support.checks import get_outcomes, list_summaries, run_check

pytestmark = pytest.mark.runners

CONFIG = '<phpunit><testsuites><testsuite name="all"><directory>tests</directory></testsuite></testsuites>{}</phpunit>'
TESTS = """<?php
namespace Shop;
class CartTest extends \\PHPUnit\\Framework\\TestCase {
    /** @runInSeparateProcess */
    public function testAdds() { $this->assertTrue(true); }
    public function testRisky() {}
    public function testLater() { $this->markTestSkipped(); }
    /** @dataProvider provideTotals */
    public function testTotals($total) { $this->assertSame(2, $total); }
    public static function provideTotals() { return [[2], "full" => [1]]; }
}
"""
FILES = {"phpunit.xml": CONFIG.format(""), "tests/CartTest.php": TESTS, ".gitignore": ".phpunit*\n"}
EXPECTED = {
    "Shop.CartTest::testAdds": "passed",
    "Shop.CartTest::testRisky": "passed",
    "Shop.CartTest::testLater": "skipped",
    "Shop.CartTest::testTotals[#0]": "passed",
    'Shop.CartTest::testTotals["full"]': "failed",
}


def test_phpunit_reports_each_test(project):
    project.commit(FILES)

    observation = run_check(project, "phpunit")

    assert get_outcomes(observation) == EXPECTED
    assert list_summaries(observation) == [
        'Shop.CartTest::testTotals["full"]: Failed asserting that 1 is identical to 2.'
    ]
    assert {result.file for result in observation.results} == {"tests/CartTest.php"}
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("flags", "logging"),
    [
        ("--log-junit out/report.xml", ""),
        ("--log-junit=out/report.xml", ""),
        ("-c phpunit.xml", '<logging><junit outputFile="out/report.xml"/></logging>'),
    ],
)
def test_phpunit_project_report_is_preserved(project, flags, logging):
    project.write({**FILES, "phpunit.xml": CONFIG.format(logging)})

    assert get_outcomes(run_check(project, f"phpunit {flags}")) == EXPECTED
    assert "testAdds" in project.read("out/report.xml")


def test_phpunit_invalid_data_provider_is_a_finding(project):
    project.write({**FILES, "tests/CartTest.php": TESTS.replace("return [[2]", "return [[missing()]")})

    observation = run_check(project, "phpunit")

    assert "missing()" in observation.findings[0].detail
    assert observation.tests == ("Shop.CartTest::testAdds", "Shop.CartTest::testRisky")


def test_user_auto_prepend_file_still_runs(project, monkeypatch):
    project.write({"ini/user.ini": "auto_prepend_file=first.php", "first.php": "<?php $code = 0;"})
    project.write({"main.php": "<?php exit($code ?? 1);"})
    monkeypatch.setenv("PHP_INI_SCAN_DIR", f":{project.root}/ini")

    assert run_check(project, "php main.php").findings == ()
