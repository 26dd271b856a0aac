tail -n +2 bugs > rest && mv rest bugs
echo '{"cost_usd": 0.5}' > "$ORCHESTRATOR_RESULT_FILE"
