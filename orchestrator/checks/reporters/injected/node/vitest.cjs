// vitest passes its instance to the sequencer that orders the test files. That instance holds every result until exit.
"use strict";
const { dirname, join } = require("path");
const { pathToFileURL } = require("url");
const { appendResults, buildPlaceholder, buildResult, claimResultsFile } = require("./reporting.cjs");

exports.installHook = (main) => {
  claimResultsFile();
  import(pathToFileURL(join(dirname(main), "dist", "node.js"))).then(patchSequencer).catch(() => {});
};

function patchSequencer({ BaseSequencer }) {
  const sort = BaseSequencer.prototype.sort;
  let vitest;
  BaseSequencer.prototype.sort = function (...args) {
    vitest = this.ctx;
    return sort.apply(this, args);
  };
  process.on("exit", () => {
    const files = vitest?.state?.getFiles?.();
    if (files) appendResults(files.flatMap((file) => convertResults(file.filepath, file, [])));
  });
}

function convertResults(file, task, titles) {
  const { state, errors = [], retryCount } = task.result ?? {};
  if (!task.tasks) {
    const result = { pass: "passed", fail: "failed" }[state] ?? "skipped";
    return [buildResult(file, titles, result, errors[0], retryCount > 0)];
  }
  const childResults = task.tasks.flatMap((child) => convertResults(file, child, [...titles, child.name]));
  return errors.length ? [...childResults, buildPlaceholder(file, errors[0])] : childResults;
}
