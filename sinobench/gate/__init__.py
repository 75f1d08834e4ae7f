"""Simulating studies with GATE 10. Only the script `geant4.py` imports it."""
