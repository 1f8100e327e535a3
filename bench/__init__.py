"""Measures tutti beside other launchers. docs/performance.md gives the method."""
