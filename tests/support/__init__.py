"""Servers, clocks and a company for the tests to work with."""
