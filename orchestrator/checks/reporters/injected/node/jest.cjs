// Wraps `runCLI` in @jest/core, which returns jest's results however it is started, for example by react-scripts.
"use strict";
const Module = require("module");
const { appendResults, buildPlaceholder, buildResult, claimResultsFile } = require("./reporting.cjs");

exports.installHook = () => {
  const load = Module._load;
  Module._load = function (request, ...args) {
    const moduleExports = load.call(this, request, ...args);
    return request === "@jest/core" ? wrapCore(moduleExports) : moduleExports;
  };
};

function wrapCore(core) {
  async function runCLI(...args) {
    claimResultsFile();
    const run = await core.runCLI(...args);
    appendResults((run.results?.testResults ?? []).flatMap(convertResults));
    return run;
  }
  return Object.defineProperty({ ...core, runCLI }, "__esModule", { value: true });
}

function convertResults({ testFilePath: file, testResults, testExecError, failureMessage }) {
  const results = testResults.map(({ ancestorTitles, title, status, failureMessages, invocations }) => {
    const result = ["passed", "failed"].includes(status) ? status : "skipped";
    const error = parseError(failureMessages.join("\n"));
    return buildResult(file, [...ancestorTitles, title], result, error, invocations > 1);
  });
  if (!testExecError) return results;
  return [...results, buildPlaceholder(file, { message: testExecError.message, stack: failureMessage })];
}

function parseError(text) {
  return { message: text.split(/\n\s+at /)[0], stack: text };
}
