"""Snapshots, where they are stored, and how a partition resumes from one."""
