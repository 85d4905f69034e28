"""From stored samples to the tables and the chart of docs/performance.md."""
