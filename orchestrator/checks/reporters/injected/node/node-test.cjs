// Each test of node:test is an async resource, so an async hook sees it regardless of the user's reporter.
"use strict";
const { createHook } = require("async_hooks");
const { basename } = require("path");
const { appendResults, buildPlaceholder, buildResult, claimResultsFile } = require("./reporting.cjs");

exports.installHook = (main) => {
  const isRunnerChild = Boolean(process.env.NODE_TEST_CONTEXT);
  const resources = [];
  let crash;
  if (isRunnerChild) claimResultsFile();
  createHook({ init: (_id, type, _trigger, resource) => type === "Test" && resources.push(resource) }).enable();
  process.on("uncaughtExceptionMonitor", (error) => (crash = error));
  process.on("exit", () => {
    const tests = resources.filter((test) => test.parent && test.constructor.name !== "FileTest");
    const results = tests.flatMap((test) => convertResults(test, main || test.loc?.file));
    const failedToLoad = isRunnerChild && crash && !tests.length && /test|spec/.test(basename(main));
    if (failedToLoad) results.push(buildPlaceholder(main, crash));
    if (results.length) appendResults(results);
  });
};

function convertResults(test, file) {
  const cause = test.error?.cause ?? test.error;
  const isSkipped = test.isTodo || test.skipped || isFiltered(test);
  const hasFailed = !test.passed && !isSkipped;
  if (hasFailed && ["subtestsFailed", "cancelledByParent"].includes(test.error?.failureType)) return [];
  if (test.constructor.name === "Suite") return hasFailed ? [buildPlaceholder(file, cause)] : [];
  if (hasFailed) return [buildResult(file, getTitles(test), "failed", cause ?? "It did not finish.")];
  return [buildResult(file, getTitles(test), isSkipped ? "skipped" : "passed")];
}

// If a filter excludes a whole suite, only the suite is marked, and its tests never start.
function isFiltered(test) {
  return Boolean(test.parent) && (test.filtered || (test.startTime == null && isFiltered(test.parent)));
}

function getTitles(test) {
  return test.parent ? [...getTitles(test.parent), test.name] : [];
}
