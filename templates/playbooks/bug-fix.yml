# A task is done only when the check passes and a file changed, so adding a failing test cannot be a separate step.
match: [fix, bug, bugfix, hotfix, crash, broken, regression, repair, defect]
initial: [reported]
goals: [fixed, guarded]
root: resolve

methods:
  - {task: resolve, steps: [correct, cover-nearby-cases]}
  - {task: correct, steps: [fix-with-test]}
  - {task: correct, steps: [diagnose, fix-from-diagnosis]}

operators:
  - name: fix-with-test
    needs: [reported]
    adds: [fixed]
    priority: critical
    duration: 15m
    description: |
      {goal}

      Write a test that fails because of this bug, and see it fail. Then correct the cause, not the symptom, with the
      smallest change that makes the whole suite pass.

  - name: diagnose
    needs: [reported]
    adds: [diagnosed]
    priority: critical
    duration: 15m
    description: |
      Find the cause of this bug, and do not fix it yet: {goal}

      Narrow it down by adding passing tests for the parts on its path that work. Write the steps that reproduce it,
      and the cause, in a comment that starts with `BUG:` at the faulty code.

  - name: fix-from-diagnosis
    needs: [diagnosed]
    adds: [fixed]
    priority: critical
    duration: 10m
    description: |
      {goal}

      A comment that starts with `BUG:` gives the cause and how to reproduce it. Turn that into a test, see it fail,
      correct the cause, and remove the comment.

  - name: cover-nearby-cases
    needs: [fixed]
    adds: [guarded]
    duration: 10m
    description: |
      This bug has just been fixed: {goal}

      Add tests for the cases next to it: boundaries, empty input, and other callers of the corrected code. Look for
      the same mistake elsewhere, and fix whatever these tests expose.
