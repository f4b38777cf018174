"""The modelled hardware: cores with their queues and registers, GM, the caches, and how long each takes."""
