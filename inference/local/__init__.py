"""The backend that runs the base model and its adapters in this process."""
