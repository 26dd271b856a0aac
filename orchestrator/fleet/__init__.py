"""Run one loop in many repositories. Git holds the state, and Temporal only schedules the iterations."""
