- id: orchestrator-ratchet
  name: orchestrator ratchet
  description: While a loop is active, refuse a commit that weakens its tests or acceptance criteria.
  entry: orchestrator hooks pre-commit
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
