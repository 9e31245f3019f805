"""Kills and freezes servers, checks that no event is lost, and times the store."""
