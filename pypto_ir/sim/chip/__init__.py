"""The modelled hardware: cores with their lanes and registers, GM, the caches, and how long each takes."""
