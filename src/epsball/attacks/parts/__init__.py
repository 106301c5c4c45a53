"""Searches and schedules that several attacks share."""
