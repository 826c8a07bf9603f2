"""Reads a sheet of an Excel or OpenDocument workbook, with fastexcel."""
