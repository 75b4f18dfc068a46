"""What spans the stages: init, run, status, demo and forget."""
