"""Statistics on plain arrays that several methods share, each implemented once."""
