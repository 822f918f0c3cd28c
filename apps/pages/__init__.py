"""The pages for whoever is on call: what runs, what failed and why, and what to do about it."""
