"""Processes that run untrusted or blocking video work, one for each job."""
