// A global fixture, which mocha calls with its runner as `this`.
"use strict";
const { appendResults, buildPlaceholder, buildResult, claimResultsFile } = require("./reporting.cjs");

exports.mochaGlobalSetup = function () {
  claimResultsFile();
  appendResults([]);
  this.on("pass", (passed) => appendResults([convertResult(passed, "passed")]));
  this.on("pending", (pending) => appendResults([convertResult(pending, "skipped")]));
  this.on("fail", (failed, error) => appendResults([convertResult(failed, "failed", error)]));
};

function convertResult(runnable, result, error) {
  if (runnable.type === "hook") return buildPlaceholder(runnable.file, error);
  return buildResult(runnable.file, runnable.titlePath(), result, error, runnable.currentRetry() > 0);
}
