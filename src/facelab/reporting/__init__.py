"""Storing jobs' results, and turning them into tables, figures, reports and W&B runs."""
