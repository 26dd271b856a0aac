# Each loop is off, report-only (observe once, block nothing) or on (gate).
p0_completeness: off
design_critic: off
verify_by_execution: off
cross_model_review: off
reversal_protocol: off
