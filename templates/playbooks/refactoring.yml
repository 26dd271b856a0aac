match: [refactor, restructure, simplify, extract, rename, split, clean up, cleanup, tidy, reorganise, reorganize]
initial: [requested]
goals: [restructured]
root: refactor

methods:
  - {task: refactor, steps: [pin-behaviour, change-structure]}
  - {task: change-structure, steps: [restructure]}
  - {task: change-structure, steps: [add-new-structure, move-callers]}

operators:
  - name: pin-behaviour
    needs: [requested]
    adds: [pinned]
    priority: high
    duration: 15m
    description: |
      Prepare for this refactoring, and do not start it: {goal}

      Add passing tests for what the affected code does today, oddities included. Test through the interfaces that
      will stay, so that the tests need no change afterwards.

  - name: restructure
    needs: [pinned]
    adds: [restructured]
    priority: high
    duration: 25m
    description: |
      {goal}

      Change no behaviour, and no test's expectations. Remove the code that this leaves unused, and update the
      comments and documents that describe the old structure.

  - name: add-new-structure
    needs: [pinned]
    adds: [both-exist]
    priority: high
    duration: 20m
    description: |
      Do the first half of this refactoring: {goal}

      Add the new structure beside the old, and make the old delegate to it. Change no caller and no behaviour.

  - name: move-callers
    needs: [both-exist]
    adds: [restructured]
    removes: [both-exist]
    priority: high
    duration: 15m
    description: |
      Finish this refactoring, whose new structure exists beside the old: {goal}

      Move every caller to the new one, remove the old, and update the comments and documents that describe it.
