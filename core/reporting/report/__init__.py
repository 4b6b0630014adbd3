"""The contents of the PDF and the workbook."""
