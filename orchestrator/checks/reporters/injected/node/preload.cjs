// Loaded into every Node process of a check. It passes no reporter flag, which would replace the project's reporter.
"use strict";
const { realpathSync } = require("fs");
const { basename } = require("path");
const { isMainThread } = require("worker_threads");
const { isEnabled } = require("./reporting.cjs");

function resolveMainScript() {
  try {
    return realpathSync(process.argv[1]);
  } catch {
    return "";
  }
}

if (isMainThread && isEnabled()) {
  const main = resolveMainScript();
  const isPossibleTestFile = /test|spec/.test(basename(main)) || process.execArgv.includes("--test");
  if (/\/vitest\/vitest\.mjs$/.test(main)) {
    require("./vitest.cjs").installHook(main);
  } else if (/\/mocha\/bin\/_?mocha(\.[cm]?js)?$/.test(main)) {
    process.argv.splice(2, 0, `--require=${require.resolve("./mocha.cjs")}`);
  } else {
    require("./jest.cjs").installHook();
    if (process.env.NODE_TEST_CONTEXT || isPossibleTestFile) require("./node-test.cjs").installHook(main);
  }
}
