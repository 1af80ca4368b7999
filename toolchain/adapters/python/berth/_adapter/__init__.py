"""Runs a WSGI application as a wasi:http component."""
