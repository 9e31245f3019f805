"""Delivers the event log to webhooks and MQTT brokers."""
