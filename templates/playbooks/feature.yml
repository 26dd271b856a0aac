match: [add, feature, implement, support, build, create, introduce]
initial: [requested]
goals: [hardened, documented]
root: deliver

methods:
  - {task: deliver, steps: [build, handle-edge-cases, document]}
  - {task: build, steps: [implement]}
  - {task: build, steps: [build-core, connect-core]}

operators:
  - name: implement
    needs: [requested]
    adds: [working]
    priority: critical
    duration: 25m
    description: |
      {goal}

      Make the main path work from end to end, in the style of the code around it, with tests that use it as its users
      will. Later tasks handle the edge cases and the documentation.

  - name: build-core
    needs: [requested]
    adds: [core-built]
    priority: critical
    duration: 20m
    description: |
      Build only the logic behind this feature, with unit tests: {goal}

      Do not connect it to any command, route or screen yet.

  - name: connect-core
    needs: [core-built]
    adds: [working]
    priority: critical
    duration: 15m
    description: |
      The logic behind this feature exists and is tested: {goal}

      Connect it to where users reach it, and add a test that goes from end to end.

  - name: handle-edge-cases
    needs: [working]
    adds: [hardened]
    priority: high
    duration: 15m
    description: |
      The main path of this feature works: {goal}

      Add tests for bad input, empty and very large input, and the failure of what it relies on. Make them pass, with
      errors that name their cause. Leave the documentation alone: another task is writing it.

  - name: document
    needs: [working]
    adds: [documented]
    duration: 10m
    description: |
      Document this feature where the project's users will look, with an example that you have run: {goal}

      Add a changelog entry if the project keeps one. Leave the code and tests alone: another task is changing them.
