"""Stages, cluster and progress: the only code that schedules."""
