"""Result folders: writing, reading and summarising them."""
