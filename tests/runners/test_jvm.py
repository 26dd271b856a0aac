"""Per-test results from Maven and Gradle, which run offline with Debian's JUnit."""

import pytest

from tests.runners.conftest import TOOLS_DIRECTORY
from tests.support.checks import get_outcomes, list_summaries, run_check
from tests.support.project import prepend_to_path

pytestmark = pytest.mark.runners

PLUGINS = "".join(
    f"<plugin><artifactId>maven-{name}-plugin</artifactId><version>{version}</version></plugin>"
    for name, version in (("resources", "3.3.0"), ("compiler", "3.10.1"), ("surefire", "2.22.3"))
)
POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>shop</groupId><artifactId>cart</artifactId><version>1</version>
<properties><maven.compiler.source>17</maven.compiler.source><maven.compiler.target>17</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
<build><plugins>{PLUGINS}</plugins></build></project>
"""
GRADLE_BUILD = """subprojects {
    apply plugin: 'java'
    dependencies { testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar') }
}
"""
TEST_FILE = "cart/src/test/java/shop/CartTest.java"
TESTS = """package shop;
import org.junit.*;
public class CartTest {
    @Test public void adds() {}
    @Test public void totals() { Assert.assertFalse("wrong total", new java.io.File("broken").exists()); }
    @Ignore @Test public void later() {}
}
"""
GRADLE = "gradle --offline --no-daemon test"


@pytest.fixture
def maven(project):
    project.commit({"cart/pom.xml": POM, TEST_FILE: TESTS, ".gitignore": "target\nbroken\n"})
    repository = project.external_directory / "maven-repository"
    project.external_directory.joinpath("settings.xml").write_text(
        f"<settings><localRepository>{repository}</localRepository><mirrors><mirror><id>debian</id>"
        "<mirrorOf>*</mirrorOf><url>file:///usr/share/maven-repo</url></mirror></mirrors></settings>"
    )
    return f"mvn -q -s {project.external_directory}/settings.xml -f cart test"


@pytest.fixture
def gradle(project, monkeypatch, tmp_path_factory):
    prefix = TOOLS_DIRECTORY / "runners" / "gradle"
    prepend_to_path(monkeypatch, prefix / "bin")
    monkeypatch.setenv("JAVA_HOME", str(prefix / "lib" / "jvm"))
    monkeypatch.setenv("GRADLE_USER_HOME", str(tmp_path_factory.getbasetemp() / "gradle-home"))
    project.commit(
        {
            "settings.gradle": "include 'cart'\nbuildCache { local { directory = file('.gradle/build-cache') } }\n",
            "build.gradle": GRADLE_BUILD,
            "gradle.properties": "org.gradle.caching=true\n",
            TEST_FILE: TESTS,
            ".gitignore": "build\n.gradle\nbroken\n",
        }
    )
    return GRADLE


@pytest.fixture(params=["maven", "gradle"])
def command(request):
    return request.getfixturevalue(request.param)


def test_each_run_executes_and_reports_each_test(project, command):
    first_observation = run_check(project, command)
    project.write({"cart/broken": ""})  # The build does not declare this input.

    second_observation = run_check(project, command)

    assert get_outcomes(first_observation) == {
        "shop.CartTest::adds": "passed",
        "shop.CartTest::totals": "passed",
        "shop.CartTest::later": "skipped",
    }, first_observation.findings
    assert [finding.test for finding in second_observation.findings] == ["shop.CartTest::totals"]
    assert "wrong total" in list_summaries(second_observation)[0]
    assert {result.file for result in second_observation.results} == {TEST_FILE}
    assert project.git("status", "--porcelain") == ""
    assert run_check(project, "true").tests is None  # The reports are now stale.


def test_evidence_names_test(project, command):
    source_file = "cart/src/main/java/shop/Cart.java"
    project.commit(
        {
            source_file: "package shop;\nclass Cart { static boolean isBroken() { return true; } }\n",
            TEST_FILE: TESTS.replace('new java.io.File("broken").exists()', "Cart.isBroken()"),
        }
    )

    result = project.run(f"sed -i s/true/false/ {source_file}", "--cap=1", "--json", check=command)

    assert result.json["evidence"] == ["shop.CartTest::totals"], result.text
    assert result.json["proof"] == "proven"


def test_failed_class_hook_creates_placeholder(project, command):
    hook = '@BeforeClass public static void open() { throw new Error("no database"); }'
    project.write({TEST_FILE: TESTS.replace("@Ignore @Test public void later() {}", hook)})

    assert run_check(project, command).tests == ("shop.CartTest::*",)


def test_maven_pass_on_rerun_is_flaky(project, maven):
    project.write({TEST_FILE: TESTS.replace("exists()", "mkdir()")})

    observation = run_check(project, f"{maven} -Dsurefire.rerunFailingTestsCount=1")

    assert observation.findings == ()
    assert observation.flaky_tests == ("shop.CartTest::totals",)


def test_gradle_result_from_build_cache_is_a_finding(project, gradle):
    first_observation = run_check(project, f"{gradle} --build-cache")

    second_observation = run_check(project, f"{gradle} --build-cache")

    assert first_observation.findings == ()
    assert "--no-build-cache" in list_summaries(second_observation)[0]
