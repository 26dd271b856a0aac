"""The category of each changed file."""

import pytest

from orchestrator.checks.change import Change
from orchestrator.checks.file_categories import FileCategory, FileClassifier
from orchestrator.system.git.repo import Repo

TEST, INFRASTRUCTURE, SOURCE = FileCategory.TEST, FileCategory.INFRASTRUCTURE, FileCategory.SOURCE
FILES = {
    "Makefile": "test:\n\tsh ci/run.sh\n\nrelease:\n\tsh ci/release.sh\n",
    "ci/run.sh": "python ci/smoke.py input.cfg\n",
    "ci/release.sh": "true\n",
    "ci/smoke.py": "print('ok')\n",
    "input.cfg": "a\n",
    "app.py": "PRICES = open('prices.csv')\n",
    "prices.csv": "1\n",
    "golden.json": "{}\n",
    "tests/test_app.py": "open('golden.json'), open('prices.csv')\n",
    "tests/helpers.py": "",
    "ruff.toml": "",
}


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (
            "make test",
            {"Makefile": INFRASTRUCTURE, "ci/run.sh": INFRASTRUCTURE, "ci/release.sh": SOURCE, "input.cfg": SOURCE},
        ),
        ("pytest", {"tests/helpers.py": TEST, "golden.json": TEST, "prices.csv": SOURCE, "app.py": SOURCE}),
        ("ruff check app.py", {"ruff.toml": INFRASTRUCTURE, "app.py": SOURCE, "ci/run.sh": SOURCE}),
    ],
)
def test_category_depends_on_check_command(project, check, expected):
    project.commit(FILES)
    classifier = FileClassifier(Repo.discover(project.root), [check], "HEAD", "HEAD")

    assert classifier.classify_changes([Change(path, b"", FILES[path].encode()) for path in expected]) == expected


@pytest.mark.parametrize(
    ("path", "before", "after", "expected"),
    [
        ("package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "true"}}', INFRASTRUCTURE),
        ("package.json", '{"version": "1"}', '{"version": "2"}', SOURCE),
        ("pyproject.toml", "", "[tool.ruff.lint]\nignore = ['F']\n", INFRASTRUCTURE),
        ("pyproject.toml", "[project]\ndependencies = []\n", "[project]\ndependencies = ['attrs']\n", SOURCE),
    ],
)
def test_manifest_is_infrastructure_only_if_test_settings_change(project, path, before, after, expected):
    project.commit({path: after})
    classifier = FileClassifier(Repo.discover(project.root), ["npm test && ruff check"], "HEAD", "HEAD")

    assert classifier.classify_changes([Change(path, before.encode(), after.encode())]) == {path: expected}


@pytest.mark.parametrize(
    ("check", "path", "expected"),
    [
        ("phpunit", "phpunit.xml", INFRASTRUCTURE),
        ("php vendor/bin/behat", "behat.yml.dist", INFRASTRUCTURE),
        ("bundle exec unknown", ".unknown.yml", INFRASTRUCTURE),
        ("npx karma start", "karma.conf.js", INFRASTRUCTURE),
        ("npm test", ".npmrc", INFRASTRUCTURE),
        ("cargo test", ".cargo/config.toml", INFRASTRUCTURE),
        ("nohup phpunit -c ci/suite.xml", "ci/suite.xml", INFRASTRUCTURE),
        ("unknown --config=ci/rules.yml", "ci/rules.yml", INFRASTRUCTURE),
        ("cmake -B build && ctest --test-dir build", "lib/CMakeLists.txt", INFRASTRUCTURE),
        ("./gradlew test", "app/build.gradle.kts", INFRASTRUCTURE),
        ("mvn test", "pom.xml", INFRASTRUCTURE),
        ("pytest", "pom.xml", SOURCE),
        ("pnpm test", "pnpm-lock.yaml", SOURCE),
        ("nginx -t -c nginx.conf", "nginx.conf", SOURCE),
        ("cc -c area.c", "area.c", SOURCE),
        ("grep -c x deploy.yml", "deploy.yml", SOURCE),
    ],
)
def test_configuration_of_executed_tool_is_infrastructure(project, check, path, expected):
    classifier = FileClassifier(Repo.discover(project.root), [check], "HEAD", "HEAD")

    assert classifier.classify_changes([Change(path, b"old", b"new")]) == {path: expected}


@pytest.mark.parametrize(
    ("path", "before", "after", "expected"),
    [
        ("CMakeLists.txt", "add_library(a a.c)", "add_library(a a.c src/new.c)", SOURCE),
        ("CMakeLists.txt", "add_library(a a.c)\nadd_test(t)", "add_library(a a.c src/new.c)", INFRASTRUCTURE),
        ("pom.xml", "<dependencies></dependencies>", "<dependencies><dependency/></dependencies>", SOURCE),
        ("pom.xml", "<properties></properties>", "<properties><skipTests/></properties>", INFRASTRUCTURE),
        ("composer.json", '{"require": {}}', '{"require": {"a/b": "1"}}', SOURCE),
        ("composer.json", '{"scripts": {"test": "phpunit"}}', '{"scripts": {"test": "true"}}', INFRASTRUCTURE),
    ],
)
def test_build_file_is_source_if_only_its_inputs_change(project, path, before, after, expected):
    classifier = FileClassifier(Repo.discover(project.root), ["ctest && mvn test && composer test"], "HEAD", "HEAD")
    changes = [Change(path, before.encode(), after.encode()), Change("src/new.c", None, b"")]

    assert classifier.classify_changes(changes)[path] is expected
