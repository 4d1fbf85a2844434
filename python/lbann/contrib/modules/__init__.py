"""Modules for spectra."""
