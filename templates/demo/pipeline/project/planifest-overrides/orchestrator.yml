format: 1
telemetry: on
