"""The on-disk caches of converted models and of their outputs, and access to the Hugging Face hub."""
