"""One Django app for each subject."""
