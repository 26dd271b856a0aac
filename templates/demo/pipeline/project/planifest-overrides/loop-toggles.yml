p0_completeness: on
design_critic: on
verify_by_execution: on
cross_model_review: on
reversal_protocol: on
