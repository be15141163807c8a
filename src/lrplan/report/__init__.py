"""How results are shown: as text, tables, terminal charts and figures."""
