"""Figures, tables and the report page, all drawn from a record."""
