format: 1
id: two-steps
goal: two steps
tasks:
- id: a
  name: First
- id: b
  name: Second
  dependencies:
  - a
  priority: high
metadata:
  plannerType: model
  createdAt: '2026-12-25T11:53:01Z'
  estimatedTotalDurationMs: 0
  confidence: 0.25
  signals:
    checks_known: false
    durations_known: false
    tasks_described: false
    first_draft_valid: true
