// Builds test results and placeholders, and appends them to the results file.
"use strict";
const { appendFileSync } = require("fs");

const RESULTS_VARIABLE = "TURBO_ORCHESTRATOR_NODE_RESULTS";
const RESULTS_FILE = process.env[RESULTS_VARIABLE];

exports.isEnabled = () => Boolean(RESULTS_FILE);

// A runner that a test starts does not inherit the variable, so only the outermost runner reports.
exports.claimResultsFile = () => delete process.env[RESULTS_VARIABLE];

exports.appendResults = (results) => {
  try {
    appendFileSync(RESULTS_FILE, results.map((result) => `${JSON.stringify(result)}\n`).join(""));
  } catch {
    // For example, a container may inherit the variables without the directory.
  }
};

exports.buildResult = (file, titles, result, error, wasRetried = false) => ({
  name: titles.join(" > "),
  result,
  file: file ?? "",
  was_retried: wasRetried && result === "passed",
  ...(result === "failed" ? describeError(error) : {}),
});

// A placeholder represents a file that failed to load, or a failed hook whose tests did not run.
exports.buildPlaceholder = (file, error) => ({
  ...exports.buildResult(file, [], "failed", error),
  is_placeholder: true,
});

function describeError(error) {
  const message = String(error?.message ?? error ?? "");
  const stack = String(error?.stack ?? "");
  const detail = [stack.includes(message) ? "" : message, stack, error?.diff].filter(Boolean).join("\n");
  return { message, detail };
}
