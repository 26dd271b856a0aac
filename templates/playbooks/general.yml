# The default playbook, which is used when no other playbook matches the goal.
initial: [requested]
goals: [reviewed]
root: reach-the-goal

methods:
  - {task: reach-the-goal, steps: [do-the-work, review-the-work]}

operators:
  - name: do-the-work
    needs: [requested]
    adds: [drafted]
    priority: high
    duration: 30m
    description: |
      {goal}

      First read what the project already has on this, and follow its ways. Where a test can show the result, add one.

  - name: review-the-work
    needs: [drafted]
    adds: [reviewed]
    duration: 10m
    description: |
      Read the work that was done toward this goal, as the person who asked for it would: {goal}

      Supply what is missing, correct what is wrong, and update the documents that it outdates.
