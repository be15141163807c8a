"""Reads a schedule's text and dict forms. Both can call only the registered builders."""
