"""The alternatives to Plait, each at its best. These run in an environment without Plait."""
