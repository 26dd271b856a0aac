"""The planners, which propose operations on a plan, and the inputs and services that they use."""
