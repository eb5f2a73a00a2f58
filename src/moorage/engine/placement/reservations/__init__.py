"""Time: how long pods run, when a waiting job could start, and the room that is kept for it."""
