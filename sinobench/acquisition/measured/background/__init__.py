"""Estimating the scatter and randoms in measured data."""
