"""The record of what runs have changed on finished dates, and why."""
