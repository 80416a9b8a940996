"""Pure functions from results to text, figures and files. `analysis` assembles a report, and `page` renders it."""
