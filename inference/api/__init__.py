"""The backend for any OpenAI-compatible endpoint."""
