match: [upgrade, bump, dependency, deps, update dependency, outdated]
initial: [requested]
goals: [upgraded, recorded]
root: move-to-new-version

methods:
  - {task: move-to-new-version, steps: [pin-usage, change-version, record-upgrade]}
  - {task: change-version, steps: [upgrade]}
  - {task: change-version, steps: [isolate-dependency, upgrade-behind-adapter]}

operators:
  - name: pin-usage
    needs: [requested]
    adds: [pinned]
    priority: high
    duration: 10m
    description: |
      Prepare for this upgrade, and change no version yet: {goal}

      Find where the project uses the dependency. Add passing tests for the behaviour that relies on it, through the
      project's own interfaces and without mocking the dependency.

  - name: upgrade
    needs: [pinned]
    adds: [upgraded]
    priority: critical
    duration: 20m
    description: |
      {goal}

      Change the manifest, renew the lock file with the project's package manager, and install the new version. Adapt
      the code until the suite passes, and replace the calls that are now deprecated. Upgrade nothing else unless the
      new version requires it.

  - name: isolate-dependency
    needs: [pinned]
    adds: [isolated]
    priority: high
    duration: 20m
    description: |
      Prepare for this upgrade, and change no version yet: {goal}

      Move the calls that the new version breaks behind one small module of the project's own. Change no behaviour.

  - name: upgrade-behind-adapter
    needs: [isolated]
    adds: [upgraded]
    priority: critical
    duration: 15m
    description: |
      {goal}

      The calls that will break are in one module. Change the manifest, renew the lock file with the project's package
      manager, install the new version, and adapt that module until the suite passes.

  - name: record-upgrade
    needs: [upgraded]
    adds: [recorded]
    priority: low
    duration: 5m
    description: |
      This upgrade is done: {goal}

      Say in the changelog, or in the README if there is none, which version is now needed and what developers must do
      about it. Correct any document or CI file that still names the old version.
