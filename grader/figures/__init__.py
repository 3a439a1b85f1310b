"""Figures drawn by code: the roofline, and one module of illustrations per lesson."""
